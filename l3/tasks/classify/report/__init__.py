"""These are the tables and pictures of a classifier."""
