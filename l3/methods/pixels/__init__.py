"""These methods read small frames through convolutions of their own."""
