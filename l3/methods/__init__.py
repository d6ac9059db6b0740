"""This is the interface of a method, and the families of methods that tasks share."""
