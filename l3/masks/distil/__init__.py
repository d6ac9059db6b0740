"""These modules distil SAM into a small student network for one domain."""
