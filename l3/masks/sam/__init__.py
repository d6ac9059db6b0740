"""These modules run SAM, the Segment Anything Model."""
