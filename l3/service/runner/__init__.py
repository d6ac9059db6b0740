"""These modules run each attempt at a job in a process of its own."""
