"""Speed and memory, as ratios from one run. See docs/results.md."""
