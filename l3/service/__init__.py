"""What the API and the worker share. Free of torch."""
