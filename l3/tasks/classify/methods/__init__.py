"""Each module holds a method of classification, or a few close ones."""
