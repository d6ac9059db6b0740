"""The user's own classifier: reading it, and running it up to its last layer."""
