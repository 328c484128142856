"""Flat files of token ids, as `array.tofile` writes them. A sample is one token."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.block_layout import Blocks
from feedline.core.errors import DataError, UsageError
from feedline.core.ragged import Indices, run_starts
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import array_column
from feedline.core.source import spread
from feedline.core.storage_interface import File
from feedline.formats.tokens import COLUMN
from feedline.formats.tokens.corpus import Corpus, TokenFile
from feedline.stores.place import Files
from feedline.stores.ranged import each

_LLM_C_HEADER_BYTES = 1024
_LLM_C: dict[int, np.dtype[Any]] = {20240520: np.dtype("<u2"), 20240801: np.dtype("<u4")}
"""The magic numbers of llm.c's files, whose header would otherwise be taken for tokens."""
_PROBED_FILES, _PROBES, _PROBE_TOKENS = 16, 8, 512
_IGNORED_LABEL = -100


class FlatTokens(Corpus):
    unit = "token"

    def __init__(self, files: Files, dtype: np.dtype[Any] | None, check: bool) -> None:
        parts = files.open_each(lambda file: _token_file(file, dtype))
        if check:
            probed = (parts[number] for number in spread(len(parts), _PROBED_FILES))
            each(require_plausible_ids, probed, files.store.remote)
        column = array_column(np.result_type(*{part.dtype for part in parts}))
        super().__init__(files, parts, [part.count for part in parts], column.dtype)
        self.schema, self.sample_bytes = {COLUMN: column}, column.nbytes
        self.blocks = Blocks(self.token_count)

    def lengths(self) -> Indices:
        """Each file counts as one sequence."""
        return np.diff(self._firsts)

    def fetch(self, blocks: Indices) -> NDArray[Any]:
        firsts = run_starts(blocks, np.ones_like(blocks))[: len(blocks)]
        return self.token_runs(COLUMN, blocks[firsts], np.diff(firsts, append=len(blocks)))

    def decode(self, fetched: NDArray[Any]) -> Rows:
        return Rows({COLUMN: fetched}, len(fetched))

    def fetch_runs(self, starts: Indices, length: int) -> NDArray[Any]:
        return self.token_runs(COLUMN, starts, np.full(len(starts), length))

    def read_plain(self, index: int) -> Sample:
        return self.read_plain_run(index, 1).sample(0)

    def read_plain_run(self, start: int, length: int) -> Rows:
        number, own = self._find(start)
        return self.decode(self._parts[number].plain(own, length).astype(self._dtype))


def _token_file(file: File, dtype: np.dtype[Any] | None) -> TokenFile:
    head = file.read(0, min(file.size, 12))
    if head.startswith(b"\x93NUMPY"):
        raise DataError(f'{file.path} has NumPy\'s header. Open it with format="npy_single".')
    magic, _, count = struct.unpack("<3I", head.ljust(12, b"\0"))
    if magic in _LLM_C and file.size >= _LLM_C_HEADER_BYTES:
        part = TokenFile(file, _LLM_C[magic], _LLM_C_HEADER_BYTES)
        if file.size != (size := part.start + count * part.dtype.itemsize):
            raise DataError(
                f"{file.path} has {file.size:,} bytes, and its header says {size:,}. Copy it again."
            )
        require_dtype(file.path, part.dtype, dtype)
        return part
    if dtype is None:
        raise UsageError(
            f"{file.path} has no .idx beside it, so nothing says how wide its ids are. If it holds "
            'tokens, pass dtype=, such as "uint16" or "uint32". If not, name its format with '
            "format= (--format)."
        )
    if file.size % dtype.itemsize:
        raise DataError(
            f"{file.path} has {file.size:,} bytes, which is no whole number of {dtype} ids. "
            "Pass another dtype=, or copy the file again."
        )
    return TokenFile(file, dtype)


def require_dtype(path: str, stated: np.dtype[Any], given: np.dtype[Any] | None) -> None:
    if given is not None and given != stated:
        raise UsageError(f"{path} says that the ids are {stated}, not {given}. Leave out dtype=.")


def require_plausible_ids(part: TokenFile) -> None:
    """Looks at tokens from all over the file for the marks that a wrong dtype leaves."""
    width = min(part.count, _PROBE_TOKENS) // 2 * 2
    if width < 8:
        return
    starts = np.array(spread(part.count // width, _PROBES)) * width
    size = part.dtype.itemsize
    found = part.file.read_many((part.start + starts * size).tolist(), [width * size] * len(starts))
    if mark := _mark_of_wrong_dtype(ids := np.frombuffer(b"".join(found), part.dtype)):
        raise DataError(
            f"{part.file.path} does not seem to hold {part.dtype} ids. It starts with "
            f"{ids[:6].tolist()}, and {mark}. Pass the dtype= that it was written with, or "
            "check_dtype=False if this one is right."
        )


def _mark_of_wrong_dtype(ids: NDArray[Any]) -> str | None:
    even, odd = ids[::2], ids[1::2]
    # No vocabulary has 2**20 ids, so the upper half of a wider id is below 16.
    if odd.min() >= 0 and odd.max() < 16 and (even > 16 * odd.mean()).mean() > 0.25:
        return "every second id is about 0, as when wider ids are cut in two"
    if ids.itemsize >= 4:
        halves = ids.view(f"{ids.dtype.str[0]}u{ids.itemsize // 2}").reshape(-1, 2)
        low, high = sorted(halves[ids > 0].sum(axis=0, dtype=float))
        if high < 2 * low:
            return f"its ids reach {ids.max():,}, as when narrower ids are read in pairs"
    return f"it holds the id {ids.min()}" if ids.min() < _IGNORED_LABEL else None
