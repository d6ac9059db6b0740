"""Rendered datasets with known factors, for testing methods against ground truth."""

from l3.scenes.writer import write_scenes

__all__ = ["write_scenes"]
