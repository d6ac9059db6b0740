"""These modules decide what labels a dataset has, from its tables, folders and file names.

`reader.read_labelling` is the entry point.
"""
