import bz2
import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from feedline.stores.compressed import InflateError, decompressed
from feedline.stores.frames import FrameWriter, read_frame

CONTENT = b"".join(b"%d,%d\n" % (n, n * n) for n in range(5000))


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._a.csv", b"resource fork")
        archive.writestr("a.csv", content)
    return out.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


def unpacked(packed):
    with decompressed(io.BytesIO(packed), "infer", "a") as content:
        return content.read(1 << 20)


@pytest.mark.parametrize("kind", PACKERS)
def test_compression_is_found_by_content_and_a_cut_is_an_error(kind):
    packed = PACKERS[kind](CONTENT)
    assert unpacked(packed) == CONTENT
    with pytest.raises(InflateError):
        unpacked(packed[: len(packed) // 2])


@pytest.mark.parametrize("kind", ["gz", "bz2", "zst"])
def test_joined_members_are_read_one_after_the_other(kind):
    assert unpacked(PACKERS[kind](CONTENT) + PACKERS[kind](b"end")) == CONTENT + b"end"


def test_frames_are_read_in_any_order():
    parts = [CONTENT, b"a", CONTENT[::-1]]
    with FrameWriter("a") as frames:
        places = [frames.add(part) for part in parts]
        table = frames.table(np.array([7, 8]))
    assert [read_frame(table, place) for place in places[::-1]] == parts[::-1]
    assert table[-2:].tolist() == [7, 8]
