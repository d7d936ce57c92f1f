"""Writes an agent as an ONNX file, and checks that the file acts as the agent does."""
