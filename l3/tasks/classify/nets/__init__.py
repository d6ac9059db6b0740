"""These are the networks, losses and statistics that classifiers are built from."""
