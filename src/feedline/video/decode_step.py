"""The step from a video's bytes to its cropped clip."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import UsageError
from feedline.core.extras import require_extra
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema
from feedline.video.clip import MOST_FRAMES, Clip
from feedline.vision.crops import Crop, height_and_width
from feedline.vision.regions import Pixels

if TYPE_CHECKING:
    from feedline.video.video_file import Video


@dataclass(frozen=True)
class DecodeVideo:
    """Without a `clip` it takes all frames. Without `seek` it decodes from the start."""

    clip: Clip | None
    crop: Crop | None
    columns: Sequence[str]
    seek: bool = True

    @property
    def random_stream(self) -> str | None:
        return "video" if any(own and own.random for own in (self.clip, self.crop)) else None

    def output_schema(self, schema: Schema) -> dict[str, Column]:
        crop = self.crop
        size = (None, None) if crop is None or crop.size is None else height_and_width(crop.size)
        shape = (None if self.clip is None else self.clip.frames, *size, 3)
        made = {name: replace(schema[name], shape=shape, encoded=False) for name in self.columns}
        return {**schema, **made}

    def __call__(self, sample: Sample, rng: Any = None, places: Places = NOWHERE) -> Sample:
        from feedline.video.video_file import opened

        # The same draws for each column keep two recordings of one scene aligned.
        out, draw = dict(sample), rng.random() if self.clip and self.clip.random else 0.0
        for name in self.columns:
            with opened(sample[name]) as video:
                out[name] = self._clip(video, draw, rng, places.get(name))
        return out

    def _clip(self, video: Video, draw: float, rng: Any, out: Pixels | None) -> Pixels:
        from feedline.video.rendering import rendered
        from feedline.video.video_file import Irregular

        clip = self.clip
        if clip is None:
            pixels, made = rendered(
                video.from_start(), video.most_frames, self.crop, copy.deepcopy(rng), out
            )
            return pixels[:made]

        def of(frames: Any) -> Pixels:
            pixels, made = rendered(frames, clip.frames, self.crop, copy.deepcopy(rng), out)
            pixels[made:] = pixels[made - 1]
            return pixels

        if self.seek and video.times is not None:
            with contextlib.suppress(Irregular):
                return of(video.at(sorted(set(clip.choose(len(video.times), draw)))))
        count = MOST_FRAMES
        if clip.random or clip.stride > 1:
            count = sum(1 for _ in video.from_start())
        numbers = set(clip.choose(max(1, count), draw))
        frames = itertools.islice(video.from_start(), max(numbers) + 1)
        return of(frame for number, frame in enumerate(frames) if number in numbers)


def video_decoder(schema: Schema, option: tuple[Clip | None, Crop | None] | None) -> DecodeVideo:
    require_extra("video", "av")
    clip, crop = option or (None, None)
    if not isinstance(crop, Crop | None):
        raise UsageError(f"A video takes one crop, such as CenterCrop(224), not {crop!r}.")
    names = [name for name, column in schema.items() if column.kind == "video" and column.encoded]
    for name, column in schema.items() if crop is not None else ():
        if name in ("boxes", "keypoints") or column.kind == "mask":
            raise UsageError(
                f"A crop does not move column {name!r} with a video. Leave it out, or rename it "
                "and do not declare it a mask."
            )
    return DecodeVideo(clip, crop, names)
