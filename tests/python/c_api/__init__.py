"""One set of tests for two libraries: ours, and ONNX Runtime."""
