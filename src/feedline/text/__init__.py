"""Text for language models: tokenising, packing and padding."""

from feedline.text.packing import pack

__all__ = ["pack"]
