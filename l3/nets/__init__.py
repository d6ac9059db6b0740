"""These are the networks and training tools that several tasks share."""
