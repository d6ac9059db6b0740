"""These modules find copies of one picture, so that a split keeps them together."""
