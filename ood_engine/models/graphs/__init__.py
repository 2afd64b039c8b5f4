"""Networks as ONNX graphs, which ONNX Runtime runs faster on a CPU than PyTorch does."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it is first imported. So the
# project imports it only from within this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
