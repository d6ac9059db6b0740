"""Each task has a folder here, and the modules beside them are what all tasks build on."""
