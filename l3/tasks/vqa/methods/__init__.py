"""Each module holds a method of answering questions, or a few close ones."""
