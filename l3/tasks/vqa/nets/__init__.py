"""These are the networks that answer questions, and what prepares their input."""
