"""Tensors for other libraries, which load on first use."""

from feedline.compat.mlio.integ import arrow, dlpack, numpy, pandas, scipy, tensorflow, torch

__all__ = ["arrow", "dlpack", "numpy", "pandas", "scipy", "tensorflow", "torch"]
