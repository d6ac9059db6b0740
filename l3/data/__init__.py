"""This package scans a dataset into an index, and reads its images, masks and labels."""
