"""Clips of sound. They need the extra `audio`."""

from feedline.audio.clip import Clip

__all__ = ["Clip"]
