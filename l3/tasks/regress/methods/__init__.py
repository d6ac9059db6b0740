"""Each module holds a method of regression, or a few close ones."""
