"""From rows of text to `input_ids` and `labels`."""

from __future__ import annotations

import string
from functools import cached_property
from typing import Any

import numpy as np

from feedline.core.arguments import integer
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, TransformError, UsageError, explain, unknown
from feedline.core.ragged import Ragged, edges, ranges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import TEXT, Schema, array_column
from feedline.sources.mapped import ColumnMap
from feedline.text.encoders import LARGEST_ID, Encoder
from feedline.text.padding import IGNORED


class TokenColumns(ColumnMap):
    """Replaces the columns `used` by those `made`, and keeps the `others`."""

    def __init__(
        self, before: Schema, encoder: Encoder, column: str, prompt: str | None, eos: int | None
    ) -> None:
        self.encoder, self.eos = encoder, None if eos is None else integer("eos", eos)
        if (self.eos or 0) > LARGEST_ID:
            raise UsageError(f"eos must be below 2**31, not {eos}.")
        given = {"text": column} if prompt is None else {"prompt": prompt, "text": column}
        self.templates = {role: _parsed(template, before) for role, template in given.items()}
        names = (name for parts in self.templates.values() for _, name in parts)
        self.used = [name for name in dict.fromkeys(names) if name is not None]
        self.made = ["input_ids"] if prompt is None else ["input_ids", "labels"]
        self.others = {name: own for name, own in before.items() if name not in self.used}
        for name in self.others.keys() & self.made:
            raise UsageError(
                f"tokenize makes the column {name!r}, which the data has already. "
                "Open it with rename=, or leave that column out with columns=."
            )

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        narrow = max(self.encoder.largest_id, self.eos or 0) < 1 << 16
        dtypes = zip(self.made, ("uint16" if narrow else "int32", "int32"), strict=False)
        return {name: array_column(dtype, [None]) for name, dtype in dtypes} | self.others

    def fingerprint(self) -> str:
        return ascii((self.encoder.digest, self.eos))

    def texts(self, rows: Rows) -> Rows:
        """The columns `prompt`, if any, and `text`, as lists. A bad sample's are empty."""
        bad, found = dict(rows.bad), {n: np.asarray(rows.columns[n]).tolist() for n in self.used}
        for name, values in found.items():
            for row, value in enumerate(values):
                if row in bad or (flaw := _flaw(value)):
                    values[row] = ""
                    if row not in bad:
                        bad[row] = BadSampleError(f"column {name!r} {flaw}")
        texts = {}
        for role, template in self.templates.items():
            parts = [[words] * rows.size if n is None else found[n] for words, n in template]
            texts[role] = list(map("".join, zip(*parts, strict=True)))
        return Rows(texts, rows.size, bad)

    def tokens(self, texts: Rows) -> Rows:
        """The columns `made`. A bad sample has no tokens."""
        good = np.setdiff1d(np.arange(texts.size), list(texts.bad))
        parts = [
            self._encoded([own[row] for row in good.tolist()], special=not number)
            for number, own in enumerate(texts.columns.values())
        ]
        if self.eos is not None:
            parts.append(Ragged(np.full(len(good), self.eos), np.ones((len(good), 1))))
        lengths = np.zeros((texts.size, len(parts)), np.int64)
        lengths[good] = np.hstack([part.shapes for part in parts])
        starts = edges(lengths.reshape(-1))[:-1].reshape(lengths.shape)
        ids = np.empty(lengths.sum(), self.schema["input_ids"].dtype)
        for number, part in enumerate(parts):
            places = ranges(starts[:, number], lengths[:, number]) if parts[1:] else slice(None)
            ids[places] = part.values
        shapes = lengths.sum(axis=1, keepdims=True)
        columns = {"input_ids": Ragged(ids, shapes)}
        if "labels" in self.made:
            columns["labels"] = Ragged(ids.astype(np.int32), shapes)
            columns["labels"].values[ranges(starts[:, 0], lengths[:, 0])] = IGNORED
        return Rows(columns, texts.size, texts.bad)

    def _encoded(self, texts: list[str], special: bool) -> Ragged:
        try:
            return self.encoder(texts, special) if texts else Ragged.from_arrays([], np.int64, 1)
        except Exception as error:
            raise TransformError(
                f"The tokenizer failed on {len(texts):,} texts, the first of which starts with "
                f"{texts[0][:40]!r}: {explain(error)}. It must give a list of ids for each text."
            ) from error

    def rows(self, rows: Rows) -> Rows:
        made = self.tokens(self.texts(rows))
        return Rows(made.columns | {n: rows.columns[n] for n in self.others}, rows.size, made.bad)

    def sample(self, sample: Sample) -> Sample:
        texts = collate(dict.fromkeys(self.used, TEXT), [{n: sample[n] for n in self.used}], 1)
        made = self.tokens(self.texts(texts))
        if made.bad:
            raise made.bad[0]
        return made.sample(0) | {name: sample[name] for name in self.others}


def _flaw(text: Any) -> str | None:
    if not isinstance(text, str):
        return "has no text"
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        return "holds a lone surrogate, which is no text"
    return None


def _parsed(template: Any, schema: Schema) -> list[tuple[str, str | None]]:
    """A column's name, or text with names in braces, as parts: (words, None) or ("", name)."""
    try:
        named = [("", template, "", None)]
        fields: Any = named if template in schema else list(string.Formatter().parse(template))
        if any(spec or conversion for _, _, spec, conversion in fields):
            raise ValueError("braces take only a name")
    except (TypeError, ValueError) as error:
        raise UsageError(
            f'{template!r} is no column, and no template such as "Q: {{question}}": {error}.'
        ) from None
    for name in [name for _, name, _, _ in fields if name is not None] or [template]:
        if name not in schema:
            raise unknown("column", name, schema, "tokenize")
        if schema[name].kind != "text":
            raise UsageError(
                f"tokenize takes text, and column {name!r} is {schema[name]}. Name another."
            )
    parts = (part for words, name, _, _ in fields for part in ((words, None), ("", name)))
    return [part for part in parts if part != ("", None)]
