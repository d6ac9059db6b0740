"""These are the methods that only this task has. The others are in `l3.methods`."""
