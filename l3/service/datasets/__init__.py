"""These modules add and delete the service's datasets."""
