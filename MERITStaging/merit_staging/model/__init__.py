"""The `.merit` file: ONNX graphs and a JSON card in a zip."""
