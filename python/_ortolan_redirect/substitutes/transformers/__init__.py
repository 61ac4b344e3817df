"""What packages import from onnxruntime.transformers in order to run a model."""
