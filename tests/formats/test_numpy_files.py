import ast
import collections
import io
import itertools
import os
import pickle
import random
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.formats.npy_header import _literal, parse_array
from feedline.formats.numpy_files.npy import npy_bytes
from feedline.formats.unpickle import unpickle
from tests.support.values import assert_reads_as, assert_same, rows_of

ARRAYS = {
    "plain": np.arange(24.0).reshape(4, 3, 2),
    "fortran": np.asfortranarray(np.arange(24).reshape(4, 3, 2)),
    "big": np.arange(4, dtype=">i2"),
    "wide": np.arange(4 * 9000, dtype="f4").reshape(4, -1),
    "time": np.arange(4).astype("M8[15m]"),
    "record": np.array([(n, [n, 0.5]) for n in range(4)], [("a", "i4"), ("b", "f8", 2)]),
    "text": np.array(["a", "", "é", "abc"]),
}


@pytest.mark.parametrize("layout", ["columns", "savez", "savez_compressed", "npy", "npz", "pickle"])
def test_files_that_numpy_saved(layout, tmp_path):
    samples = rows_of(ARRAYS)
    if layout.startswith("savez"):
        getattr(np, layout)(tmp_path / "data.npz", **ARRAYS)
    for name, values in ARRAYS.items() if layout in ("columns", "npy") else ():
        if layout == "columns":
            np.save(tmp_path / name, values)
            continue
        (tmp_path / name).mkdir()
        for number in range(4):
            np.save(tmp_path / name / str(number * 5), values[number])
    for number, sample in enumerate(samples if layout in ("npz", "pickle") else ()):
        if layout == "npz":
            np.savez_compressed(tmp_path / f"s{number * 5}", **sample)
        else:
            (tmp_path / f"s{number * 5}.pkl").write_bytes(pickle.dumps(sample, number + 2))
    data = fl.open(tmp_path)
    assert data.format == (layout if layout in ("npy", "npz", "pickle") else "npy_single")
    assert_reads_as(data, samples)


def test_a_lone_array_is_called_data(tmp_path, shared):
    path = shared / "npy/padlock-406986_640_rotate_90.npy"
    np.testing.assert_array_equal(fl.open(path).take(range(640))["data"], np.load(path))
    np.savez(tmp_path / "a.npz", np.arange(3))
    assert list(fl.open(tmp_path / "a.npz").schema) == ["data"]


def test_files_that_may_be_samples_or_columns_ask_for_the_format(tmp_path):
    for name in ("cat", "dog", "eel"):
        np.save(tmp_path / name, np.zeros(5))
    with pytest.raises(fl.UsageError, match=r'"npy".*"npy_single"'):
        fl.open(tmp_path)
    assert (len(fl.open(tmp_path, format="npy")), len(fl.open(tmp_path, format="npy_single"))) == (
        3,
        5,
    )


def test_columns_whose_files_do_not_pair_up_are_refused(tmp_path):
    for name in ("x/0", "x/1", "y/0", "y/2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, 1)
    with pytest.raises(fl.DataError, match=r"has 1\.npy where .* has 2\.npy"):
        fl.open(tmp_path)


def test_a_shape_that_the_probes_missed_is_a_bad_sample_whose_cure_works(tmp_path):
    for number in range(600):
        np.save(tmp_path / str(number), np.zeros(3 + (number == 1)))
    with pytest.raises(fl.BadSampleError, match=r"(?s)1\.npy.*ragged=\['data'\]"):
        list(fl.Loader(tmp_path, 8))
    assert fl.open(tmp_path, ragged=["data"])[1]["data"].shape == (4,)


def test_an_array_of_pickled_objects_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, None]))
    with pytest.raises(fl.DataError, match="could run code"):
        fl.open(tmp_path / "a.npy")


@pytest.mark.parametrize("protocol", range(6))
def test_the_unpickler_equals_pickle_on_plain_values(protocol):
    values = [*ARRAYS.values(), ARRAYS["plain"].transpose(1, 2, 0), np.float16(2), np.empty((0, 2))]
    values += [
        np.str_(""),
        b"",
        b"\xff",
        {1},
        1j,
        (1, [None]),
        collections.OrderedDict(a=np.ones(2)),
    ]
    for value in values:
        assert_same(unpickle(pickle.dumps(value, protocol)), value, value)


class Reduces:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize("kind", ["mkdir", "eval", "save", "pointers"])
def test_a_pickle_never_runs_code(kind, tmp_path):
    mark = tmp_path / "mark.npy"
    crafted = {
        "mkdir": Reduces(os.mkdir, (str(mark),)),
        "eval": Reduces(eval, (f"open({str(mark)!r}, 'w')",)),
        "save": Reduces(np.save, (str(mark), 1)),
        "pointers": Reduces(np.ndarray, ((1,), np.dtype(object), b"\1" * 8)),
    }[kind]
    (tmp_path / "0.pkl").write_bytes(pickle.dumps({"x": crafted}))
    with pytest.raises(fl.DataError, match=r"0\.pkl.*(could run code|damaged)"):
        fl.open(tmp_path)
    assert not mark.exists()


@pytest.mark.parametrize("name", ["a", "it's", "a \"b' c", "(True,)", "back\\slash\n\0", "東京"])
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_headers_are_read_without_the_parser_that_threads_trip(name, monkeypatch):
    fields = [(name, ">i2", (2, 3)), (("title", "b"), [("c", "u1"), ("d", "M8[s]", (1,))])]
    arrays = [np.zeros(shape, np.dtype(fields, align=True), "F") for shape in [(), (3,), (2, 5)]]
    files = list(map(npy_bytes, arrays))
    monkeypatch.setattr(ast, "parse", None)
    found = list(map(parse_array, files))
    monkeypatch.undo()
    assert [(a.shape, a.dtype, a.strides) for a in found] == [
        (a.shape, a.dtype, a.strides) for a in arrays
    ]


def test_a_field_may_have_a_name_in_latin_1(tmp_path):
    np.save(tmp_path / "a.npy", array := np.ones(3, [("größe", "f4")]))
    assert_reads_as(fl.open(tmp_path / "a.npy"), rows_of({"data": array}))


@pytest.mark.parametrize(
    "descr", ["('<f4')", "r'<f4'", "[('a', '<f4', (1))]", "[((1.5, 'a'), '<f4')]", '"<" "f4"']
)
@pytest.mark.parametrize("shape", ["(2,)", "((+2,))", "(2,)  # rows\n"])
def test_any_spelling_of_a_header_reads_as_in_numpy(descr, shape):
    text = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    file = b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + np.float32([1, 2]).tobytes()
    found, expected = parse_array(file), np.load(io.BytesIO(file))
    assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def test_a_field_name_in_utf8_is_read_in_any_version_of_the_header():
    file = npy_bytes(np.zeros(2, [("gr....e", "<f4")])).replace(b"....", "öß".encode())
    assert parse_array(file).dtype.names == ("größe",)


def test_the_header_parser_agrees_with_ast_on_damaged_headers():
    rng, read = random.Random(0), 0
    text = "{'descr': [('a', '<f4', (2, 3)), (('t', 'b'), '|u1')], 'order': False, 'shape': (3,), }"
    for _ in range(20_000):
        at = rng.randrange(len(text))
        given = text[:at] + rng.choice(["", *"()[]{},:'\" -0u\\\n"]) + text[at + rng.randrange(3) :]
        outcomes = []
        for parse in (_literal, ast.literal_eval):
            with warnings.catch_warnings(action="ignore"):
                try:
                    outcomes.append(parse(given))
                except (SyntaxError, ValueError, TypeError):
                    outcomes.append(None)
        assert outcomes[0] == outcomes[1] or outcomes[1] is None, given
        read += outcomes[1] is not None
    assert read > 1000


@pytest.mark.parametrize("shape", [b"( ,   )", b"(,    )", b"(2 3, )", b"(2,,3 )", b"(6    )"])
def test_a_shape_that_is_no_tuple_is_damage(shape):
    with pytest.raises(fl.BadSampleError, match="header is damaged"):
        parse_array(npy_bytes(np.zeros((2, 30))).replace(b"(2, 30)", shape))


def test_a_header_is_parsed_again_when_another_thread_trips_the_parser(tmp_path, monkeypatch):
    def tripping(text, real=ast.literal_eval, calls=itertools.count()):  # noqa: B008
        if next(calls) % 2 == 0:
            raise SystemError("AST constructor recursion depth mismatch")
        return real(text)

    np.save(tmp_path / "0.npy", np.arange(1237))
    monkeypatch.setattr(ast, "literal_eval", tripping)
    assert_reads_as(fl.open(tmp_path), [{"data": np.arange(1237)}])
