"""Requests are validated here, for the engine, the command line and the API alike.

Nothing here imports torch, so that a bad request is refused at once.
"""
