"""Clips of video. They need the extra `video`."""

from feedline.video.clip import Clip

__all__ = ["Clip"]
