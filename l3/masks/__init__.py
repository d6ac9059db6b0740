"""A segmenter gives the class-agnostic masks that some methods read beside an image."""
