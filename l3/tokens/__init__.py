"""Masks as tokens: what `l3` learns from in scenes whose parts recur from image to image."""
