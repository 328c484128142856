"""NVIDIA DALI: one pipeline, derived from the schema, for PyTorch and for TensorFlow."""
