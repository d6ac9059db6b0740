"""The experiment that `l3 demo` runs, which adapts from a plain simulator to a noisy camera."""

SOURCE = ("toy", 2500, 1)
TARGET = ("real", 350, 2)
"""Each is (look, count, seed) of the `arm` scenes."""

METHODS = ["l3"]
STEPS = 8000
"""The training steps of the method `l3`: a third of its default, to stay within five minutes."""
