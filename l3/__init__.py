"""Move a vision model to a new visual domain with no labels there."""

__version__ = "0.1.0"
