"""Output that appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

UNFINISHED = ".feedline-unfinished"
"""The ending of a folder that is still being written, or whose writer was killed."""
_MOST_SINGLE_SYNCS = 256


def hidden_beside(target: Path, token: str, ending: str = UNFINISHED) -> Path:
    name = os.fsencode(target.name)
    short = target.name if len(name) <= 100 else hashlib.sha256(name).hexdigest()
    return target.with_name(f".{short}.{token}{ending}")


def replace_folder(draft: Path, target: Path) -> None:
    """Rename `draft` to `target`. After a failure, `target` is as it was."""
    old = hidden_beside(target, secrets.token_hex(4), ".feedline-replaced")
    try:
        if target.exists():
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def temporary_folder(folder: Path, keep: Callable[[], bool] = bool) -> Iterator[None]:
    """Make a folder, and remove it and its new parents, unless it fails with `keep()` true."""
    made = [parent for parent in folder.parents if not parent.exists()]
    kept = False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        kept = keep()
        raise
    finally:
        if not kept:
            shutil.rmtree(folder, ignore_errors=True)
        for parent in made:
            with contextlib.suppress(OSError):
                parent.rmdir()


@contextlib.contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, which replaces `target` if the block ends well."""
    draft = hidden_beside(target, secrets.token_hex(4))
    with temporary_folder(draft):
        yield draft
        replace_folder(draft, target)


def move_into(source: Path, target: Path) -> None:
    """Move a folder's entries, and merge folders of one name. Others may do so at the same time."""
    for name in os.listdir(source):
        try:
            os.replace(source / name, target / name)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            move_into(source / name, target / name)


def make_durable(paths: Sequence[Path]) -> None:
    """Flush files to disk. Else a power cut can leave their full size without their content."""
    if len(paths) > _MOST_SINGLE_SYNCS:
        os.sync()
        return
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())


def replace_file(path: Path, text: str) -> None:
    """Write a file so that a reader sees the old text or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
