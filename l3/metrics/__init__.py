"""These are the scores that several tasks share."""
