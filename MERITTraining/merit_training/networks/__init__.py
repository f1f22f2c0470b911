"""The networks, written once in PyTorch and exported to ONNX."""
