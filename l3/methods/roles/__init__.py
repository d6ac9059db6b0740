"""This is `l3` for scenes whose parts recur: each part, or role, becomes a token."""
