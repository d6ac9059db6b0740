"""These modules decide who may call, and what a caller may name."""
