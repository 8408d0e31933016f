"""Exports real models in half precision, repairs them, and compares them with their float32 exports."""
