"""Rendered datasets with known factors, for trying methods where the truth is known."""

from l3.scenes.writer import write_scenes

__all__ = ["write_scenes"]
