"""The `l3` command."""
