"""How a format states which files are its own, and what one file's name or content says."""

from __future__ import annotations

import functools
import pkgutil
import re
from collections.abc import Callable, Set
from typing import NamedTuple

from feedline.core.storage_interface import File, Store
from feedline.formats.built_in import SIGNATURES
from feedline.stores import gzipped
from feedline.stores.place import Place

_NOTES = (".txt", ".md", ".json", ".xml", ".csv", ".yaml", ".yml", ".idx", ".mtl")
COMPRESSED = r"(\.(gz|bz2|zst|zstd|zip))"
_README = re.compile(r"(^|/)(readme|licen[cs]e|notice|copying|citation|changelog)(\.\w+)?$", re.I)
_SIDE_FILE = re.compile(
    r"\.(txt|md|rst|pdf|html?|json|xml|[ct]sv|ya?ml|toml|ini|cfg|log|py|ipynb|sh|m|lock|cache|db"
    r"|idx|index|mtl|binvox|names|data|crc|md5|sha\d*|zip|7z|rar|torrent|url"
    r"|xlsx?|docx?|lst|list|bib|dvc|caption|xmp|sql)$"
    r"|(^|/)(metadata/[^/]*\.avro|metadata\.jsonl)$"
    r"|(^|/)(readme|licen[cs]e|notice|copying|citation|changelog|makefile|authors|version"
    r"|dockerfile|\w*synset|\w*sums|_\w+)[^/]*$",
    re.I,
)


class Content:
    """A file's first bytes, and on demand its last, where a zip file lists its members."""

    def __init__(self, file: File, head: bytes) -> None:
        self.file = file
        self.head = head
        self.is_zip = head.startswith(b"PK\x03\x04")

    @functools.cached_property
    def tail(self) -> bytes:
        length = min(self.file.size, 1 << 16)
        return self.file.read(self.file.size - length, length)


class Signature(NamedTuple):
    """What tells a format's files from others. A format gives only the parts that it needs."""

    name: str
    suffixes: tuple[str, ...] = ()
    content: Callable[[Content], bool] = lambda content: False
    pattern: re.Pattern[str] | None = None
    """Searched for in the file names whose last suffix says nothing."""
    gzip: bool = False
    """Whether `content` is also shown the start of a gzip file, inflated."""
    trust_remote_suffix: bool = False
    """Saves a request for a lone file in an object store. The reader must check the content."""
    claim: Callable[[Place], str | None] = lambda place: None
    """Names the format from the folder's structure, before suffixes and content are asked."""
    fallback: Callable[[Place, Set[str]], bool] = lambda place, found: False
    """Whether the data is ours, though the file names point to these formats: none, or several."""
    last_resort: re.Pattern[str] | None = None
    """File names that also lie beside other data, and so count only if nothing else is found."""
    rare: tuple[str, ...] = ()
    """Those of `suffixes` that point to this format only if the other files point to none."""
    layout: Callable[[Place], str] | None = None
    """Chooses among the formats that share this signature."""
    pipe_start: re.Pattern[bytes] | None = None
    """How a pipe starts, if no `content` fits it."""
    in_pipe: str | None = None
    """The format of a pipe with this content, if it is not `name`."""


def magic(pattern: bytes) -> Callable[[Content], bool]:
    """A test of whether a file starts with this regular expression."""
    return lambda content: re.match(pattern, content.head, re.DOTALL) is not None


class Signatures:
    """The built-in signatures by name, with an index of their suffixes."""

    def __init__(self) -> None:
        self.all: dict[str, Signature] = {s.name: s for s in map(pkgutil.resolve_name, SIGNATURES)}
        self._suffixes = {suffix: s.name for s in self.all.values() for suffix in s.suffixes}
        self._patterns = [(s.pattern, s.name) for s in self.all.values() if s.pattern]

    def by_name(self, file_name: str) -> str | None:
        if found := self._suffixes.get(file_name[file_name.rfind(".") :].lower()):
            return found
        for pattern, name in self._patterns:
            if pattern.search(file_name):
                return name
        return None

    def by_last_resort(self, file_name: str) -> str | None:
        patterns = ((s.last_resort, s.name) for s in self.all.values() if s.last_resort)
        return next((name for own, name in patterns if own.search(file_name)), None)

    def by_pipe_start(self, head: bytes) -> str | None:
        patterns = ((s.pipe_start, s.name) for s in self.all.values() if s.pipe_start)
        return next((name for own, name in patterns if own.match(head)), None)

    def by_content(self, file: File) -> str | None:
        plain = Content(file, file.read(0, min(file.size, 4096)))
        is_gzip = plain.head.startswith(gzipped.MAGIC)
        inflated = Content(file, gzipped.inflated_start(plain.head, 512) if is_gzip else b"")
        for signature in self.all.values():
            if signature.content(plain) or (signature.gzip and signature.content(inflated)):
                return signature.name
        return None


signatures = functools.cache(Signatures)


def is_side_file(name: str) -> bool:
    """Whether it is what lies beside data: a note, a script, an index, a checksum or a download."""
    return _SIDE_FILE.search(name) is not None


def is_readme(name: str) -> bool:
    """Whether it is a note about the data, even among text files."""
    return _README.search(name) is not None


def belongs(store: Store, path: str, beside: str) -> bool:
    """Whether a file with an unknown ending has the same format as the file `beside`."""
    known = signatures()
    if known.by_name(path) or path.lower().endswith(_NOTES) or not store.size(path):
        return False
    found = known.by_content(store.file(path))
    return found is not None and found == known.by_name(beside)
