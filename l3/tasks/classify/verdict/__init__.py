"""The verdict says whether adapting a classifier helped, from no target label."""
