"""What the formats with one file for each sample share."""

from __future__ import annotations

import contextlib
import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

from feedline.core import arguments
from feedline.core.block_layout import Blocks
from feedline.core.collate import collate, infer_schema
from feedline.core.errors import BadSampleError, DataError, StorageError, explain
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema, choose
from feedline.core.source import Source, spread
from feedline.formats.base import Output, Request
from feedline.stores.place import Files
from feedline.stores.ranged import each

T = TypeVar("T")

_PROBED_SAMPLES = 256
_PROBED_BYTES = 32 << 20


def attempt(action: Callable[..., T], *given: Any) -> T | BadSampleError:
    """The result of the call, or its error if the sample is bad."""
    try:
        return action(*given)
    except BadSampleError as error:
        return error.with_traceback(None)


def probe(
    read: Callable[[int], Sample],
    count: int,
    ragged: Sequence[str],
    place: str,
    most: int = _PROBED_SAMPLES,
    remote: bool = False,
) -> tuple[Schema, int]:
    """A schema and a sample's size, from samples all over a data set that states neither."""
    ragged = arguments.names("ragged", ragged)
    samples: list[Sample] = []
    failure = None
    positions = spread(count, most)
    size = 0
    # Coarse to fine, so that stopping early still covers the whole.
    order = list(dict.fromkeys([*positions[::32], *positions[::-4], *positions]))
    step, try_one = 16 if remote else 1, functools.partial(attempt, read)
    rounds = (each(try_one, order[at : at + step], remote) for at in range(0, len(order), step))
    for result in itertools.chain.from_iterable(rounds):
        if isinstance(result, BadSampleError):
            failure = failure or result
            continue
        samples.append(result)
        size += sum(getattr(v, "nbytes", None) or 64 + len(repr(v)) for v in samples[-1].values())
        if size > _PROBED_BYTES and len(samples) >= 8:
            break
    if not samples:
        cause = f"has no sample that can be read. {failure.summary}" if failure else "is empty"
        raise DataError(f"{place} {cause}.") from (failure and failure.__cause__)
    choose(samples[0], ragged, place)
    return infer_schema(samples, ragged), max(1, size // len(samples))


class OneFileEach(Source):
    """Sample n is file n, and so is block n."""

    def __init__(self, files: Files) -> None:
        self._files, self.blocks = files, Blocks(len(files))

    def _mean_file_bytes(self) -> int:
        paths = map(self._files.path, spread(len(self), 16))
        sizes = [self._files.store.size(path) or 0 for path in paths]
        return sum(sizes) // len(sizes)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._files.path(index), None

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    def paths(self, blocks: Indices) -> Iterator[str]:
        return map(self._files.path, blocks.tolist())


class SampleFiles(Source):
    """A sample is the files of one number in `groups`. Subclasses say how to parse them."""

    def __init__(self, request: Request, groups: Sequence[Files], ragged: Any = ()) -> None:
        self._groups = groups
        self._store = groups[0].store
        self.blocks = Blocks(len(groups[0]))
        label = request.place.label
        if request.stored is not None and request.sample_bytes is not None:
            found, self.sample_bytes = request.stored, request.sample_bytes
        else:
            found, self.sample_bytes = probe(
                self._read_whole, len(self), ragged, label, remote=self._store.remote
            )
        self.schema = {name: found[name] for name in choose(found, request.columns, label)}
        self._chosen = request.columns is not None

    @abstractmethod
    def parse(self, group: int, data: bytes) -> Sample:
        """The columns in one file. They may be views of `data`."""

    @abstractmethod
    def load(self, group: int, native: str | BinaryIO) -> Sample:
        """The same through the format's own library."""

    def _parse_all(self, index: int, contents: Sequence[bytes]) -> Sample:
        sample: Sample = {}
        for group, data in enumerate(contents):
            try:
                sample.update(self.parse(group, data))
            except BadSampleError as error:
                raise BadSampleError(error.cause, self._groups[group].path(index)) from None
        return sample

    def _read_whole(self, index: int) -> Sample:
        return self._parse_all(index, self._store.read_all([f.path(index) for f in self._groups]))

    def _select(self, sample: Sample) -> Sample:
        return {n: v for n, v in sample.items() if n in self.schema} if self._chosen else sample

    def fetch(self, blocks: Indices) -> Any:
        contents = iter(self._store.read_all(list(self.paths(blocks))))
        return [(index, [next(contents) for _ in self._groups]) for index in blocks.tolist()]

    def decode(self, fetched: Any) -> Rows:
        def samples() -> Iterator[Sample | BadSampleError]:
            for index, contents in fetched:
                try:
                    yield self._select(self._parse_all(index, contents))
                except BadSampleError as error:
                    yield error

        return collate(self.schema, samples(), len(fetched))

    def _load(self, group: int, path: str) -> Sample:
        # `np.load` parses with `ast`, which before Python 3.11.8 raises SystemError at random under
        # threads. A lock would slow the rivals, and other code that builds an AST would ignore it.
        for _ in range(5):
            with contextlib.suppress(SystemError):
                return self.load(group, self._store.native(path))
        return self.load(group, self._store.native(path))

    def read_plain(self, index: int) -> Sample:
        sample: Sample = {}
        for group, files in enumerate(self._groups):
            path = files.path(index)
            try:
                sample.update(self._load(group, path))
            except StorageError:
                raise
            except OSError as error:
                raise StorageError(f"{path} cannot be read: {explain(error)}.") from error
            except Exception as error:
                raise BadSampleError(getattr(error, "cause", explain(error)), path) from error
        return self._select(sample)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._groups[0].path(index), None

    def fingerprint(self) -> str:
        return "".join(files.fingerprint() for files in self._groups)

    def paths(self, blocks: Indices) -> Iterator[str]:
        return (files.path(index) for index in blocks.tolist() for files in self._groups)


def numbered_samples(output: Output) -> Iterator[tuple[str, Sample]]:
    """Each sample with its file's stem, padded so that every tool sorts the files alike."""
    width = len(str(output.shard.total - 1))
    samples = (rows.sample(row) for rows in output.chunks for row in range(rows.size))
    return ((f"{n:0{width}}", sample) for n, sample in enumerate(samples, output.shard.first))
