"""What an experiment hands back: tables and pictures."""
