"""ShapeNet v2: `<synset_id>/<model_id>/models/model_normalized.obj`."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from feedline.core.errors import DataError, explain, unknown
from feedline.core.storage_interface import Store

_MODEL = re.compile(r"(?:^|/)([0-9]{8})/([^/]+)/models/model_normalized\.obj$")


def ids_of(path: str) -> tuple[str, str] | None:
    """A model's synset and its own id, if it lies in this layout."""
    match = _MODEL.search(path)
    return match and (match[1], match[2])


def category_names(store: Store, model: str) -> dict[str, list[str]]:
    """Each synset's names, the usual one first, from the files beside this model's synset."""
    root = model.rsplit("/", 4)[0] or "/"
    names: dict[str, list[str]] = {}
    for file in ("shapenet_synset_list", "shapenet_synset_list.txt", "taxonomy.json"):
        path = posixpath.join(root, file)
        if (data := store.read_if_present(path)) is None:
            continue
        try:
            text = data.decode("utf-8-sig")
            if file.endswith(".json"):
                pairs = [[entry["synsetId"], entry.get("name", "")] for entry in json.loads(text)]
            else:
                pairs = [line.split(None, 1) for line in text.splitlines() if line.strip()]
            for synset, words in pairs:
                if words.strip():
                    names[synset] = [word.strip() for word in words.split(",")]
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DataError(f"{path} is damaged ({explain(error)}). Repair or remove it.") from None
    return names


def chosen_synsets(
    categories: Sequence[str], present: Collection[str], names: Mapping[str, list[str]], place: str
) -> set[str]:
    """An id or a usual name comes before a synonym, which several synsets may share."""
    usual = {synset: names.get(synset, [synset])[0] for synset in sorted(present)}
    chosen: set[str] = set()
    for category in categories:
        found = [synset for synset, name in usual.items() if category in (synset, name)]
        found = found or [synset for synset in usual if category in names.get(synset, ())]
        if not found:
            raise unknown("category", category, usual.values(), place)
        chosen.update(found)
    return chosen
