"""A dict of crops: several views of each image from one read, and transforms for each view."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import UsageError, listing, unknown
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema
from feedline.steps.pipeline import Pipeline
from feedline.steps.step import InPlace, Step
from feedline.vision import jpeg_damage
from feedline.vision.boxes import per_box

if TYPE_CHECKING:
    from feedline.vision.crops import Crop

T = TypeVar("T")
_MOST_REGIONS = 3
"""Decoding so many regions of a JPEG, each by itself, takes less time than decoding all of it."""
Names = Mapping[str, Mapping[str, str]]
"""For each view: the columns of which it gets its own version, and their names in the batch."""


class Views:
    """The decoder for a dict of crops. `single` is the `Decode` step for just one crop."""

    random_stream = "crop"

    def __init__(self, schema: Schema, crops: Mapping[str, Crop], single: Any) -> None:
        if len(single.images) != 1:
            raise UsageError(
                f"A dict of crops gives views of one image, and the data has {len(single.images)}: "
                f"{listing(single.columns)}. Choose with columns=, or declare masks with media=."
            )
        (self.image,) = single.images
        following = [*single.masks, *["keypoints"] * single.keypoints]
        following += ["boxes", *per_box(schema)] * ("boxes" in schema)
        self._replaced = {self.image, *following}
        self.names = {v: {self.image: v} | {n: f"{v}_{n}" for n in following} for v in crops}
        made = [new for names in self.names.values() for new in names.values()]
        for name in made:
            if made.count(name) > 1 or (name in schema and name not in self._replaced):
                raise UsageError(f"The views would give two columns {name!r}. Rename the view.")
        self._whole = replace(single, crop=None)
        self._masks = replace(single, crop=None, images=())
        self._each = {view: replace(single, crop=crop) for view, crop in crops.items()}
        self.columns = [names[name] for names in self.names.values() for name in single.columns]

    def _joined(self, given: Mapping[str, T], made: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
        out: dict[str, T] = {}
        for name, value in given.items():
            if name in self._replaced:
                out |= {self.names[view][name]: own[name] for view, own in made.items()}
            else:
                out[name] = value
        return out

    def output_schema(self, schema: Schema) -> dict[str, Column]:
        return self._joined(schema, {v: own.output_schema(schema) for v, own in self._each.items()})

    def __call__(self, sample: Sample, rng: Any, places: Places = NOWHERE) -> Sample:
        value = sample[self.image]
        is_jpeg = isinstance(value, bytes) and value.startswith(jpeg_damage.START)
        if not is_jpeg or len(self._each) > _MOST_REGIONS:
            sample = self._whole(sample)
        elif self._masks.columns:
            sample = self._masks(sample)
        made = {
            view: decode(sample, rng, _renamed(places, self.names[view]))
            for view, decode in self._each.items()
        }
        return self._joined(sample, made)


def _renamed(values: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {inner: values[outer] for inner, outer in names.items() if outer in values}


class ViewTransforms(Step):
    """Runs each view's transforms on a sample that looks as if that view were the only one."""

    __name__ = "for views"

    def __init__(self, names: Names, transforms: Mapping[str, Any]) -> None:
        self._names, self._transforms = names, transforms
        self._owned = {outer for own in names.values() for outer in own.values()}
        self._pipelines: dict[str, Pipeline] = {}

    def _seen(self, view: str, columns: Mapping[str, T]) -> dict[str, T]:
        shared = {name: value for name, value in columns.items() if name not in self._owned}
        return shared | _renamed(columns, self._names[view])

    def _merged(self, view: str, before: Mapping[str, T], made: Mapping[str, T]) -> dict[str, T]:
        """`before` with what a view's transforms `made`. A new column gets the view's prefix."""
        names, out = self._names[view], dict(before)
        for name in self._seen(view, before).keys() - made.keys():
            del out[names.get(name, name)]
        for name, value in made.items():
            shared = name in before and name not in self._owned
            out[names.get(name, name if shared else f"{view}_{name}")] = value
        return out

    def _pipeline(self, view: str, schema: Schema) -> Pipeline:
        return Pipeline(self._seen(view, schema), {}, self._transforms[view], keep_encoded=True)

    def bound(self, schema: Schema) -> ViewTransforms:
        twin = copy.copy(self)
        twin._pipelines = {view: self._pipeline(view, schema) for view in self._transforms}
        return twin

    @property
    def ragged(self) -> list[str]:
        return [
            self._names[view].get(name, f"{view}_{name}")
            for view, pipeline in self._pipelines.items()
            for name in pipeline.ragged
        ]

    def output_schema(self, schema: Schema) -> Schema | None:
        for view in self._transforms:
            if (made := self._pipeline(view, schema).output) is None:
                return None
            schema = self._merged(view, schema, made)
        return schema

    def in_place(self) -> InPlace:
        placed = (self._names[v].get(n) for v, own in self._pipelines.items() for n in own.placed)
        return InPlace(self, list(filter(None, placed)))

    def __call__(self, sample: Sample, rng: Any, places: Places = NOWHERE) -> Sample:
        for view, pipeline in self._pipelines.items():
            own = _renamed(places, self._names[view])
            seen, streams = self._seen(view, sample), itertools.repeat(rng)
            made = pipeline.apply(seen, f"the view {view!r}", streams, own)
            sample = self._merged(view, sample, made)
        return sample


def view_transforms(views: Any, transform: Any) -> list[Any]:
    """The Loader's `transform`, with the steps that run once per view in `ViewTransforms`."""
    names = {
        view: {"image" if inner == views.image else inner: outer for inner, outer in own.items()}
        for view, own in views.names.items()
    }

    def by_view(step: Any) -> dict[str, Sequence[Any]]:
        if isinstance(step, Mapping):
            for view in step.keys() - names.keys():
                raise unknown("view", view, names, "transform=")
            return {view: _listed(step[view]) for view in names if view in step}
        column = getattr(step, "column", None) if isinstance(step, Step) else None
        if column not in ("image", *names) or step.loader_argument:
            return {}
        twin: Any = copy.copy(step)
        twin.column = "image"
        return {view: [twin] for view in names if column in ("image", view)}

    steps: list[Any] = []
    found = [(step, by_view(step)) for step in _listed(transform) if step != {}]
    # Neighbours share a step, in which they can fuse.
    for goes_by_view, run in itertools.groupby(found, lambda pair: bool(pair[1])):
        given, parts = zip(*run, strict=True)
        lists = {v: [step for part in parts for step in part.get(v, ())] for v in names}
        steps += [ViewTransforms(names, lists)] if goes_by_view else given
    return steps


def _listed(given: Any) -> Sequence[Any]:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]
