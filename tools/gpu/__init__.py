"""Checks verdicts, repairs and the speed of converted models on ONNX Runtime's CUDA provider."""
