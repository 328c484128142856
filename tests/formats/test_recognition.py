import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from feedline.formats import built_in
from feedline.formats.base import Format
from feedline.formats.python import ArrayDict
from feedline.formats.signature import Signature, magic, signatures


def open_toy(request):
    files = request.files("toy", [".toy"])
    return ArrayDict({"value": np.array([files.store.read(path)[-1] for path in files])}, None)


TOY = Format("toy", open_toy)
SIGNATURE = Signature("toy", (".toy",), magic(rb"TOY\d"))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(built_in.FORMATS, "toy", f"{__name__}:TOY")
    built_in.SIGNATURES.append(f"{__name__}:SIGNATURE")
    signatures.cache_clear()
    yield
    built_in.SIGNATURES.pop()
    signatures.cache_clear()


@pytest.mark.parametrize(
    ("files", "values"),
    [
        ({"a.toy": b"\1", "b.TOY": b"\2"}, [1, 2]),
        ({"nameless": b"TOY1\3"}, [3]),
        ({"misnamed.npy": b"TOY1\4"}, [4]),
        ({"a.toy": b"TOY1\5", "b": b"TOY2\6", "c": b"other"}, [5, 6]),
    ],
    ids=["suffix", "content", "content before suffix", "both"],
)
@pytest.mark.filterwarnings("ignore:.*leaves out 1 file .c.")
def test_a_format_in_the_table_is_recognised_by_its_own_signature(toy, tmp_path, files, values):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    data = fl.open(tmp_path)
    assert data.format == "toy"
    assert next(iter(fl.Loader(data, 8)))["value"].tolist() == values


def test_recognising_a_file_imports_no_reader_and_no_library(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    code = (
        "import sys; from feedline.formats.recognise import detect\n"
        "from feedline.stores.place import resolve\n"
        "assert detect(resolve(sys.argv[1:])) == 'csv'; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    readers = {place.partition(":")[0] for place in built_in.FORMATS.values()}
    libraries = {"PIL", "google_crc32c", "h5py", "numba", "numcodecs", "pyarrow", "zarr"}
    assert not (readers | libraries) & set(loaded)
