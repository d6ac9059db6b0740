"""The code that the API and the worker share. Nothing here imports torch."""
