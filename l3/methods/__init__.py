"""This package holds the interface of a method, and the method families that tasks share."""
