"""These modules read the file formats and folder layouts that datasets come in."""
