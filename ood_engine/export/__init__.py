"""A detector as one ONNX file, which runs without PyTorch."""
