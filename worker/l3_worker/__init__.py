"""Claims jobs, runs the engine on them and records the results."""
