"""Causal graphs among labelled factors, and the mechanisms along their edges."""
