"""LFD's data loader."""

from feedline.compat.lfd.data_loader.data_loader import DataLoader

__all__ = ["DataLoader"]
