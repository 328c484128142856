"""`audio` and `video`: a folder of such files, flat or with one folder for each class."""

from collections.abc import Set

from feedline.formats.signature import Signature, signatures
from feedline.stores.place import Place

SUFFIXES = {
    "audio": (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    "video": (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"),
}


def _signature(kind: str) -> Signature:
    def nothing_else(place: Place, found: Set[str]) -> bool:
        """Recordings often lie beside other data, so their suffixes count last."""
        ours = [name.lower().endswith(SUFFIXES[kind]) for name in place.files.names]
        if found or not any(ours):
            return False
        return ours[0] or signatures().by_content(place.store.file(place.files.path(0))) is None

    return Signature(kind, fallback=nothing_else)


AUDIO_SIGNATURE, VIDEO_SIGNATURE = _signature("audio"), _signature("video")
