"""A place narrowed down to the files that its manifests list, and to one split."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from feedline.formats.selection.hugging_face import declared_splits, without_stale_shards
from feedline.formats.selection.splits import Splits, named_splits
from feedline.formats.signature import is_side_file, signatures
from feedline.stores.file_names import Names, natural_key
from feedline.stores.place import Files, Place


@dataclass(frozen=True)
class Listing:
    """The files that belong, the `data` files among them, and their splits."""

    place: Place
    data: Files
    splits: Splits

    def files_of(self, split: str) -> Place:
        return self.place.keeping(lambda name: split in self.splits.of(name))

    def of_split(self, split: str) -> Place:
        """It starts at the split's own folder, if there is one."""
        return self.files_of(split).below(self.splits.folder(split, self._names(split)))

    def in_no_split(self) -> Names:
        return self.data.where(lambda name: not self.splits.of(name)).names

    def _names(self, split: str) -> Names:
        return self.data.where(lambda name: split in self.splits.of(name)).names

    def classes(self, split: str) -> list[str] | None:
        """Its class folders, numbered as in the split that has most, for it may lack some.

        Those that only smaller splits have follow, with the same numbers in each.
        """
        found = {each: self._class_folders(each) for each in self.splits.counts}
        most = max(found.values(), key=len)
        alike = [own for own in found.values() if {*most} & {*own}]
        rest = sorted(set().union(*alike).difference(most), key=natural_key)
        return most + rest if found[split] in alike else None

    def _class_folders(self, split: str) -> list[str]:
        names = self._names(split)
        cut = len(posixpath.join(self.splits.folder(split, names), ""))
        inner = (name[cut:].partition("/") for name in names)
        return sorted({top for top, slash, _ in inner if slash}, key=natural_key)


def listed(place: Place, format: str | None = None) -> Listing:
    """`format` is the data's, if that is known."""
    place = without_stale_shards(place)
    data = _data_files(place, format)
    if declared := declared_splits(place, data):
        manifest, splits = declared
        unlisted = set(data.where(lambda name: not splits.of(name)).names)
        place = place.keeping(lambda name: name not in unlisted, f"not listed in {manifest}")
        data = _data_files(place, format)
    else:
        splits = named_splits(data)
    place.notes.splits.update(splits.counts)
    return Listing(place, data, splits)


def _data_files(place: Place, format: str | None) -> Files:
    """Those of a known format, or else all but the notes and scripts."""
    signature = signatures().all.get(format or "")
    if signature and signature.last_resort:
        own = place.files.preferring(lambda name: signatures().by_last_resort(name) == format)
        return own.preferring(lambda name: not is_side_file(name))
    known = place.files.where(lambda name: signatures().by_name(name) is not None)
    tables = (".csv", ".tsv")
    data = known or place.files.where(lambda n: n.endswith(tables) or not is_side_file(n))
    return data or place.files.preferring(lambda name: bool(signatures().by_last_resort(name)))
