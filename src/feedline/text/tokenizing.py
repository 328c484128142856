"""`feedline.text.tokenize`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times
from feedline.formats.tokens import COLUMN
from feedline.sources.derived import Derived, SameSamples
from feedline.sources.mapped import ColumnMap, mapped
from feedline.sources.zip import Zipped
from feedline.text.encoders import encoder_for
from feedline.text.token_cache import TokenCache
from feedline.text.token_columns import TokenColumns


def tokenize(
    data: Any,
    tokenizer: Any,
    column: str = "text",
    *,
    prompt: str | None = None,
    eos: int | None = None,
    key: str | None = None,
) -> Dataset:
    """The same samples with ragged `input_ids` in place of the text, kept in the cache folder.

    `tokenizer` is a model's name, a tokenizer of `tokenizers` or `transformers`, or a function
    from a list of texts to lists of ids. A function's result is kept only with a `key`, which
    names it and its version.

    With `prompt`, its tokens come first, and `labels` holds the ids with -100 over them. `column`
    and `prompt` are names, or templates such as "Q: {question}". `eos` ends each sample.
    """
    if not isinstance(key, str | None):
        raise UsageError(f'key must be text, such as "bytes-1", not {key!r}.')
    given: Dataset = open_data(data)
    columns = TokenColumns(given.schema, encoder_for(tokenizer, key), column, prompt, eos)

    def only(names: Sequence[str]) -> Source:
        return given._only(names)._view.source_ordered_like(given._view)

    texts = only(columns.used)
    cache = TokenCache(texts, columns)
    cache.fill()
    tokens = Tokenized(cache, columns.made, texts)

    def having(names: Sequence[str]) -> Dataset:
        others = [name for name in names if name in columns.others]
        source: Source = WithOtherColumns(tokens, only(others)) if others else tokens
        if list(source.schema) != list(names):
            source = mapped(source, ColumnMap({name: source.schema[name] for name in names}))
        return Dataset(given._view.over(source), "tokenized", given._roots)

    result = having([*columns.made, *columns.others])
    result._reopen = having
    return result


def tokenized_as_read(
    data: Dataset, tokenizer: str, column: str, prompt: str | None, eos: int | None, others: bool
) -> Dataset:
    """With no cache, so that a conversion's workers each tokenize their own shards."""
    encoder = encoder_for(tokenizer, None)
    if not others:
        data = data._only(TokenColumns(data.schema, encoder, column, prompt, eos).used)
    columns = TokenColumns(data.schema, encoder, column, prompt, eos)
    return Dataset(data._view.over(mapped(data._view.source, columns)), data.format, data._roots)


class Tokenized(SameSamples, Derived):
    """The cached columns. A sample's place is that of its text, and a bad one has no tokens."""

    def __init__(self, cache: TokenCache, names: Sequence[str], texts: Source) -> None:
        self._columns = {name: cache.column(name) for name in names}
        super().__init__(*self._columns.values())
        self.token_columns, self.inner, self._causes = names, texts, cache.bad()
        self.bad_indices = np.array(sorted(self._causes), np.int64)
        self.schema = {name: part.schema[COLUMN] for name, part in self._columns.items()}
        self.blocks, self.classes = self.parts[0].blocks, texts.classes
        self.sample_bytes = sum(part.sample_bytes for part in self.parts)

    def lengths(self) -> Any:
        """How many tokens each sample has."""
        return self._columns[COLUMN].lengths()

    def token_runs(self, column: str, starts: Indices, counts: Indices) -> NDArray[Any]:
        """The column's values at these offsets of the whole corpus, joined."""
        return self._columns[column].token_runs(COLUMN, starts, counts)

    def error(self, index: int) -> BadSampleError:
        """For one of `bad_indices`."""
        return BadSampleError(self._causes[index], *self.locate(index))

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        found = {name: part.read_blocks(blocks, times) for name, part in self._columns.items()}
        bad = {row: error for rows in found.values() for row, error in rows.bad.items()}
        if self._causes:
            hits = np.flatnonzero(np.isin(blocks, self.bad_indices)).tolist()
            bad |= {row: self.error(int(blocks[row])) for row in hits}
        return Rows({name: rows.columns[COLUMN] for name, rows in found.items()}, len(blocks), bad)

    def read_plain(self, index: int) -> Sample:
        if index in self._causes:
            raise self.error(index)
        return {name: part.read_plain(index)[COLUMN] for name, part in self._columns.items()}

    def fingerprint(self) -> str:
        # Of the ids, since a tokenizer's saved form changes with the library's version.
        return " ".join(part.fingerprint() for part in self.parts)

    def paths(self, blocks: Indices) -> Iterator[str]:
        return (path for part in self.parts for path in part.paths(blocks))

    def close(self) -> None:
        super().close()
        self.inner.close()


class WithOtherColumns(Zipped):
    def __init__(self, tokens: Tokenized, others: Source) -> None:
        super().__init__([tokens, others], ["the tokens", "the data"])
        self.lengths, self.token_runs = tokens.lengths, tokens.token_runs
        self.bad_indices, self.token_columns = tokens.bad_indices, tokens.token_columns
