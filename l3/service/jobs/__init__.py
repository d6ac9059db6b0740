"""These modules check, plan and queue jobs."""
