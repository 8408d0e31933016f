"""Converts real models to half precision, with onnx-dtypefix and its peers, and measures the results."""
