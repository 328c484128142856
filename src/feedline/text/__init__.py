"""Text for language models."""

from feedline.text.length_sampler import LengthSampler
from feedline.text.packing import pack
from feedline.text.padding import Pad
from feedline.text.tokenizing import tokenize

__all__ = ["LengthSampler", "Pad", "pack", "tokenize"]
