"""Speed and memory, as ratios from one run. See docs/results.md."""

import os

# Some benchmarks import ONNX Runtime themselves, and it would report to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
