"""Each module here holds the routes of one resource."""
