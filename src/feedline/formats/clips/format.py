"""Sound and video files, as sources and formats."""

from __future__ import annotations

from feedline.core.schema import ENCODED_AUDIO, ENCODED_VIDEO
from feedline.formats.base import Format
from feedline.formats.clips import SUFFIXES
from feedline.formats.images.format import ImageFiles


class AudioFiles(ImageFiles):
    plain_reader, column, suffixes = "soundfile", ENCODED_AUDIO, SUFFIXES["audio"]


class VideoFiles(ImageFiles):
    plain_reader, column, suffixes = "PyAV", ENCODED_VIDEO, SUFFIXES["video"]


AUDIO, VIDEO = Format("audio", AudioFiles), Format("video", VideoFiles)
