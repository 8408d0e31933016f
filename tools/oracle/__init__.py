"""Judges onnx-dtypefix with ONNX's checker and ONNX Runtime. Nothing here imports an exporter."""
