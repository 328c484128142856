"""Each kind of tokenizer behind one call, from texts to ragged ids."""

from __future__ import annotations

import array
import hashlib
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from feedline.core.errors import UsageError, explain
from feedline.core.ragged import Ragged

LARGEST_ID = 2**31 - 1


class Encoder(ABC):
    digest: str | None
    """What tells it from other tokenizers, or None if nothing does."""
    largest_id: int
    threads: int
    """How many calls to make at once. With 0, they are made in the caller's thread."""

    @abstractmethod
    def __call__(self, texts: list[str], special: bool) -> Ragged:
        """`special` asks for the tokens that the tokenizer puts around a text."""


class LibraryEncoder(Encoder):
    """A tokenizer of the library `tokenizers`, without its truncation and padding."""

    # The library uses all cores. A second call keeps them busy while Python unpacks the first.
    threads = 2

    def __init__(self, tokenizer: Any, split_special: bool) -> None:
        import tokenizers

        self._compiles = hasattr(tokenizers, "CompiledTokenizer")
        if self._compiles:
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        elif (
            type(tokenizer) is not tokenizers.Tokenizer
            or tokenizer.truncation
            or tokenizer.padding
            or tokenizer.encode_special_tokens != split_special
        ):
            tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())  # The user's stays as is.
            tokenizer.no_truncation()
            tokenizer.no_padding()
            tokenizer.encode_special_tokens = split_special
        self._tokenizer, self._split_special = tokenizer, split_special
        content = pickle.dumps(tokenizer, 4) if self._compiles else tokenizer.to_str().encode()
        self.digest = f"{hashlib.sha256(content).hexdigest()} {split_special}"

    @cached_property
    def largest_id(self) -> int:  # type: ignore[override]
        around = self([""], True).values.tolist()  # These need not be in the vocabulary.
        return int(max([0, *self._tokenizer.get_vocab().values(), *around]))

    def __call__(self, texts: list[str], special: bool) -> Ragged:
        if self._compiles:
            options = {"padding": None, "truncation": None, "add_special_tokens": special}
            found = self._tokenizer.encode_batch(
                texts, encode_special_tokens=self._split_special, **options
            )
            return Ragged.from_arrays([np.from_dlpack(e.ids_dlpack) for e in found], np.int64, 1)
        found = self._tokenizer.encode_batch_fast(texts, add_special_tokens=special)
        lengths = np.fromiter(map(len, found), np.int64, len(found))
        ids = array.array("I")  # It takes a list quicker than NumPy does.
        for each in found:
            ids.fromlist(each.ids)
        return Ragged(np.asarray(ids), lengths[:, None])


class FunctionEncoder(Encoder):
    """The user's own code, which may not be thread-safe."""

    threads, largest_id = 0, LARGEST_ID

    def __init__(self, function: Callable[[list[str], bool], Any], key: str | None) -> None:
        self._function, self.digest = function, None if key is None else f"key {key}"

    def __call__(self, texts: list[str], special: bool) -> Ragged:
        rows = [np.asarray(ids) for ids in self._function(texts, special)]
        if len(rows) != len(texts):
            raise ValueError(f"it returned {len(rows)} lists of ids for {len(texts)} texts")
        for row in rows:
            if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
                raise ValueError(f"it returned {str(row)[:60]} in place of a list of ids")
        ids = Ragged.from_arrays([row.astype(np.int64) for row in rows], np.int64, 1)
        if len(outside := ids.values[(ids.values < 0) | (ids.values > LARGEST_ID)]):
            raise ValueError(f"it returned the id {outside[0]}, which is not from 0 to 2**31 - 1")
        return ids


def encoder_for(tokenizer: Any, key: str | None) -> Encoder:
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = _load(os.fspath(tokenizer))
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if type(backend).__module__.partition(".")[0] == "tokenizers" and (
        hasattr(backend, "get_vocab") or hasattr(backend, "compile")
    ):
        split = getattr(backend, "encode_special_tokens", False)
        try:
            return LibraryEncoder(backend, bool(getattr(tokenizer, "split_special_tokens", split)))
        except Exception as error:  # The library raises no narrower type.
            raise UsageError(
                f"The tokenizer cannot be saved: {explain(error)}. Pass a function that calls it."
            ) from error
    if hasattr(tokenizer, "convert_tokens_to_ids"):
        return FunctionEncoder(partial(_by_transformers, tokenizer), key)
    if callable(tokenizer):
        return FunctionEncoder(lambda texts, special: tokenizer(texts), key)
    raise UsageError(
        "A tokenizer is a model's name, a tokenizer of `tokenizers` or `transformers`, or a "
        f"function from a list of texts to lists of ids, not a {type(tokenizer).__name__}."
    )


def _by_transformers(tokenizer: Any, texts: list[str], special: bool) -> Any:
    options = {"padding": False, "truncation": False, "verbose": False}
    return tokenizer(texts, add_special_tokens=special, **options)["input_ids"]


def _load(name: str) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UsageError(f"Loading {name!r} needs tokenizers. Install the extra [text].") from None
    path = Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    try:
        local = path.exists() or path.suffix == ".json"
        return Tokenizer.from_file(str(path)) if local else Tokenizer.from_pretrained(name)
    except Exception as error:
        raise UsageError(
            f"The tokenizer {name!r} cannot be loaded: {explain(error)}. Name a model on Hugging "
            "Face's Hub, a tokenizer.json or its folder, or pass the tokenizer itself."
        ) from error
