"""These modules build and run ONNX graphs."""
