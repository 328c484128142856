"""Rivals that use a data library directly: pyarrow, Polars, TensorStore and `datasets`.

Each is written as its users would write it, and the advice prints the code that was measured.
"""
