"""These modules keep files, on a disk or in a bucket, and back them up."""
