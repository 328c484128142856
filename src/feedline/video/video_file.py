"""Any frames of a video file, as decoding from the start gives them.

A container's index has no frame's number, and seeking by time misses with a variable rate. So
the packets are listed, which decodes nothing, and the decoder gets only those that a clip needs.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import av

from feedline.core.callback_file import CallbackFile
from feedline.core.errors import BadSampleError
from feedline.video import containers
from feedline.video.clip import MOST_FRAMES

MOST_PIXELS = 8192 * 8192
_ONE_FRAME_A_PACKET = ("h264", "hevc", "av1", "vp9", "mjpeg", "prores", "png")
_OPENING = {
    "protocol_whitelist": "none",
    # Opening would decode the first frames of every stream, only to describe them.
    "codec_whitelist": "none",
}


class Irregular(Exception):
    """The decoder's frames are not the packets' own, so only decoding from the start tells."""


class Video:
    def __init__(self, container: Any, file_bytes: int) -> None:
        stream = container.streams.best("video")
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise BadSampleError("the file holds no video")
        codec = self._codec = stream.codec_context
        if codec is None:
            raise BadSampleError("the video has a codec that PyAV lacks")
        if codec.width * codec.height > MOST_PIXELS:
            raise BadSampleError(
                f"the video has {codec.width} x {codec.height} pixels, "
                f"and the limit is {MOST_PIXELS:,}"
            )
        # Our threads already work on one video each.
        codec.thread_count = 1
        codec.options = {"max_pixels": str(2 * MOST_PIXELS), "err_detect": "explode"}
        for other in container.streams:
            if other.index != stream.index:
                other.discard = av.stream.Discard.all
        self._packets = _packets(container, stream, file_bytes)
        # AVI has no times of display, and FFmpeg makes some up.
        timed = container.format.name != "avi" and codec.codec.canonical_name in _ONE_FRAME_A_PACKET
        self.times = _times_of_display(self._packets) if timed else None
        """One for each frame, in order, if the packets tell."""

    @property
    def most_frames(self) -> int:
        return len(self._packets)

    def _decoded(self, packets: Sequence[Any], needed: set[int] | None = None) -> Iterator[Any]:
        """Of the frames that no other builds on, only the `needed` times are decoded."""
        codec = self._codec
        codec.flush_buffers()
        for packet in (*packets, None):
            spare = needed is not None and packet is not None and packet.pts not in needed
            codec.skip_frame = "NONREF" if spare else "DEFAULT"
            for frame in codec.decode(packet):
                if frame.is_corrupt:
                    raise BadSampleError("a frame of the video is damaged")
                yield frame

    def from_start(self) -> Iterator[Any]:
        return self._decoded(self._packets)

    def at(self, numbers: Sequence[int]) -> Iterator[Any]:
        """The frames of these ascending numbers, each decoded from the key frame before it."""
        assert self.times is not None
        packets, runs = self._packets, dict[int, list[int]]()
        places = {packet.pts: place for place, packet in enumerate(packets)}
        first = reached = -1
        for time in (self.times[number] for number in numbers):
            key = places[time]
            # A frame may be stored after a key frame, be shown before it, and need earlier ones.
            while key > reached + 1 and not (packets[key].is_keyframe and packets[key].pts <= time):
                key -= 1
            if key > reached + 1 or first < 0:
                first = key
            runs.setdefault(first, []).append(time)
            reached = max(reached, places[time])
        for first, times in runs.items():
            yield from self._run(first, 1 + max(places[time] for time in times), times)

    def _run(self, first: int, stop: int, times: Sequence[int]) -> Iterator[Any]:
        packets, wanted = self._packets[first:], set(times)
        if any(a.pts > b.pts for a, b in itertools.pairwise(self._packets)):
            # In HEVC a frame that is marked as no reference may still serve a higher layer.
            needed = wanted if self._codec.name == "h264" else None
            frames, due = self._decoded(packets[: stop - first], needed), iter(times)
            frames = (frame for frame in frames if frame.pts in wanted)
        else:
            # The container may just not state the order, so each frame must come in its turn.
            frames = self._decoded(packets)
            due = (packet.pts for packet in packets[: stop - first] if not packet.is_discard)
        try:
            for time in due:
                frame = next(frames, None)
                if frame is None or frame.pts != time or frame.interlaced_frame:
                    raise Irregular
                if time in wanted:
                    yield frame
        except (av.FFmpegError, BadSampleError):
            raise Irregular from None


def _packets(container: Any, stream: Any, file_bytes: int) -> list[Any]:
    too_long = BadSampleError(f"the video has more than {MOST_FRAMES:,} frames. Cut it into parts")
    if stream.frames > MOST_FRAMES:
        raise too_long
    packets, room = [], 2 * file_bytes
    for packet in container.demux(stream):
        if packet.size:
            packets.append(packet)
            room -= packet.size  # An index can name the same bytes any number of times.
        if packet.is_corrupt or room < 0:
            raise BadSampleError("the video is damaged or cut off")
        if len(packets) > MOST_FRAMES:
            raise too_long
    if not packets:
        raise BadSampleError("the video has no frames")
    return packets


def _times_of_display(packets: Sequence[Any]) -> list[int] | None:
    """None for a video that starts amid a group of frames, of which the decoder drops some."""
    times = [packet.pts for packet in packets]
    if None in times or len(set(times)) < len(times) or not packets[0].is_keyframe:
        return None
    shown = sorted(packet.pts for packet in packets if not packet.is_discard)
    return shown if shown and shown[0] >= times[0] else None


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Video]:
    name = containers.container_of(data)
    if name is None:
        what = f"starts with {data[:12]!r}" if data else "is empty"
        raise BadSampleError(f"the video {what}, and is no MP4, MOV, Matroska, WebM or AVI")
    if containers.is_cut_off(data, name):
        raise BadSampleError("the video is cut off before its end")
    how: dict[str, Any] = {"container_options": _OPENING, "metadata_errors": "replace"}
    try:
        with av.open(CallbackFile(data), "r", containers.DEMUXERS[name], **how) as container:
            yield Video(container, len(data))
    except av.FFmpegError as error:
        raise BadSampleError(f"the video is damaged or cut off ({error.strerror})") from error
