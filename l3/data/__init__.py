"""A dataset is scanned into an index, and read as images, masks and labels."""
