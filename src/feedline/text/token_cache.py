"""The tokens of a data set in the cache folder: a stored format, version 1.

`tokens-1/DIGEST/NN/` is one part. It holds Megatron's `.bin` and `.idx` for each column, and
`bad.json` with the cause for each bad sample's index. A part appears whole or not at all.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import hashlib
import json
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np

from feedline.api.conversion_digest import identity
from feedline.cache_folder import cache_folder
from feedline.core.errors import DataError, StorageError, explain
from feedline.core.parallel_map import OrderedMap
from feedline.core.progress_bar import progress_bar
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows, regroup
from feedline.core.source import READ_BYTES, Source, read_whole_blocks
from feedline.core.worker_count import Workers
from feedline.formats.tokens.megatron import MegatronTokens, write_sequences
from feedline.sources.view import View
from feedline.stores.file_names import Names
from feedline.stores.index_cache import remembered
from feedline.stores.place import Files, store_for
from feedline.stores.staging import UNFINISHED, make_durable, staged_folder
from feedline.text.token_columns import TokenColumns

_CHUNK_BYTES = 1 << 20
"""About so much text goes into one call of the tokenizer."""
_LEAST_CHUNKS, _MOST_PARTS = 16, 32
"""Each part keeps files open, and an interruption loses at most one."""


class TokenCache:
    """The cached tokens of one source. `fill()` tokenizes the parts that are missing."""

    def __init__(self, source: Source, columns: TokenColumns) -> None:
        self._source, self._columns = source, columns
        self._size = max(1, _CHUNK_BYTES // max(64, source.sample_bytes))
        self._root = cache_folder() / "tokens-1"
        self._digests: Indices | None = None
        self._parts: list[Path] = []

    def fill(self) -> None:
        count = max(1, -(-len(self._source) // self._size))
        step = max(_LEAST_CHUNKS, -(-count // _MOST_PARTS))
        spans = [range(first, min(count, first + step)) for first in range(0, count, step)]
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            with progress_bar(len(self._source)) as self._update:
                folder = self._folder()
                self._parts = [folder / f"{number:02}" for number in range(len(spans))]
                with self._locked(folder):
                    for draft in folder.glob(f".*{UNFINISHED}"):
                        shutil.rmtree(draft)
                    for part, chunks in zip(self._parts, spans, strict=True):
                        if not self._is_sound(part):
                            self._write(part, chunks)
        except OSError as error:
            raise StorageError(
                f"Tokens cannot be written to {self._root}: {error.strerror or explain(error)}. "
                "Free some space, or set FEEDLINE_CACHE to another folder."
            ) from error

    def column(self, name: str, parts: Sequence[Path] = ()) -> MegatronTokens:
        parts = parts or self._parts
        store, base = store_for(parts[0].parent, None)
        return MegatronTokens(Files(store, base, Names(f"{p.name}/{name}.bin" for p in parts)))

    def bad(self, parts: Sequence[Path] = ()) -> dict[int, str]:
        found = (json.loads((part / "bad.json").read_bytes()) for part in parts or self._parts)
        return {int(index): cause for own in found for index, cause in own.items()}

    def _folder(self) -> Path:
        """Named by a hash of the texts, which are read only if their files are new or changed."""
        if self._columns.encoder.digest is None:
            folder = Path(tempfile.mkdtemp(prefix="unkept-", dir=self._root))
            atexit.register(_remove, folder, os.getpid())
            return folder
        key = identity(View(self._source), "texts", self._columns.templates, self._size)
        if key is None:
            self._digests = self._hash_texts()
        else:
            with self._locked(self._root / "locks" / key):
                self._digests = remembered(key, self._hash_texts)
        digest = hashlib.sha256(self._columns.fingerprint().encode())
        digest.update(self._digests.astype("<i8").tobytes())
        return self._root / digest.hexdigest()[:32]

    def _hash_texts(self) -> Indices:
        found = bytearray()
        with contextlib.closing(self._chunks(0, len(self._source))) as chunks:
            for number, rows in enumerate(chunks):
                found += _digest(self._columns.texts(rows)).tobytes()
                self._show("reading", number)
        return np.frombuffer(found, "<i8")

    def _chunks(self, start: int, stop: int) -> Generator[Rows, None, None]:
        source, blocks = self._source, self._source.blocks
        if start == stop:
            return
        first, last = blocks.holding(np.array([start, stop - 1])).tolist()
        step = max(1, READ_BYTES // (max(64, source.sample_bytes) * blocks.largest))

        def read(block: int) -> Rows:
            at = int(blocks.starts(np.array([block]))[0])
            rows = read_whole_blocks(source, block, min(block + step, last + 1))
            return rows.take(slice(max(0, start - at), stop - at))

        threads = 0 if source.hints.user_code else 8 if source.hints.remote else 2
        reads = OrderedMap(read, range(first, last + 1, step), Workers(threads), 0)
        with contextlib.closing(reads):
            yield from regroup(reads, self._size)

    def _write(self, part: Path, numbers: range) -> None:
        schema, bad = self._columns.schema, {}
        start, stop = (min(n * self._size, len(self._source)) for n in (numbers[0], numbers.stop))
        with contextlib.ExitStack() as stack:
            draft = stack.enter_context(staged_folder(part))
            # The writer takes one column at a time, so the other waits on disk.
            labels = stack.enter_context(tempfile.TemporaryFile(dir=draft))
            chunks = stack.enter_context(contextlib.closing(self._chunks(start, stop)))
            workers = Workers(self._columns.encoder.threads)
            results = OrderedMap(self._tokens, enumerate(chunks, numbers[0]), workers, 1)
            stack.callback(results.close)

            def ids() -> Iterator[Ragged]:
                for number, rows in enumerate(results, numbers[0]):
                    pickle.dump(rows.columns.get("labels"), labels)
                    bad.update({number * self._size + n: e.cause for n, e in rows.bad.items()})
                    yield rows.columns["input_ids"]
                    self._show("tokenizing", number)

            write_sequences(draft / "input_ids.bin", ids(), schema["input_ids"].dtype)
            if "labels" in self._columns.made:
                labels.seek(0)
                waiting = (pickle.load(labels) for _ in numbers if start < stop)
                write_sequences(draft / "labels.bin", waiting, schema["labels"].dtype)
            (draft / "bad.json").write_text(json.dumps(bad))
            make_durable(list(draft.iterdir()))

    def _tokens(self, chunk: tuple[int, Rows]) -> Rows:
        number, texts = chunk[0], self._columns.texts(chunk[1])
        if self._digests is not None and (self._digests[2 * number :][:2] != _digest(texts)).any():
            raise DataError(
                f"{self._source.locate(number * self._size)[0]} gave other text when it was read "
                "again. Tokenize it once it no longer changes."
            )
        return self._columns.tokens(texts)

    def _is_sound(self, part: Path) -> bool:
        try:
            self.bad([part])
            for name in self._columns.made:
                self.column(name, [part]).close()
        except (OSError, ValueError, DataError, StorageError):
            return False
        return True

    def _show(self, doing: str, chunk: int) -> None:
        done = min((chunk + 1) * self._size, len(self._source))
        self._update(done, f"{doing}: {done:,} of {len(self._source):,} samples")

    @contextlib.contextmanager
    def _locked(self, folder: Path) -> Iterator[None]:
        """The system frees the lock if its holder is killed, and the next in line continues."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("a") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    self._update(0, "waiting for another process, which tokenizes the same text")
                    time.sleep(0.1)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing would not, once a child was forked.


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child may end first.
        shutil.rmtree(folder, ignore_errors=True)


def _digest(texts: Rows) -> Indices:
    """A hash of the texts and of the bad samples' causes, as two int64."""
    digest = hashlib.sha256(ascii(sorted((n, e.cause) for n, e in texts.bad.items())).encode())
    for role, own in texts.columns.items():
        digest.update(role.encode() + np.fromiter(map(len, own), "<i8").tobytes())
        digest.update("".join(own).encode())
    return np.frombuffer(digest.digest()[:16], "<i8")
