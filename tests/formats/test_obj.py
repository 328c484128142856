import pickle

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.obj import mesh
from tests.support.values import assert_reads_as, assert_sample

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"


def surface(triangles):
    """Area and area-weighted centre, which do not depend on the order of the vertices."""
    sides = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(sides, axis=1)
    return [areas.sum(), *(areas @ np.abs(triangles).mean(axis=1))]


def test_meshes_have_the_surface_that_trimesh_finds(corpus):
    paths = sorted((corpus / "obj").rglob("*.obj"))
    assert len(paths) > (15 if corpus.public else 7)
    for path in paths:
        data = fl.open(path, columns=["verts", "faces"])
        sample = data[0]
        assert_sample(data._view.source.read_plain(0), sample)
        assert_sample(mesh.parse_words(path.read_bytes()), sample)
        theirs = trimesh.load_mesh(path, process=False, skip_materials=True).triangles
        assert len(sample["faces"]) == len(theirs), path
        ours = sample["verts"][sample["faces"]].astype(float)
        if path.name == "cornell_box.obj":
            # trimesh counts negative indices from the file's end. These are the floor's corners.
            assert (
                ours[0].tolist() == np.float32([[552.8, 0, 0], [0, 0, 0], [0, 0, 559.2]]).tolist()
            )
            continue
        np.testing.assert_allclose(surface(ours), surface(theirs), rtol=1e-3, err_msg=str(path))


@st.composite
def meshes(draw):
    """OBJ text, and the mesh that it means."""
    verts, faces, lines = [], [], []
    gaps = st.sampled_from([" ", "\t", "  ", " \\\n"])
    for _ in range(draw(st.integers(0, 8))):
        if len(verts) and draw(st.booleans()):
            corners = draw(st.lists(st.integers(0, len(verts) - 1), min_size=3, max_size=6))
            faces += [(corners[0], *corners[n : n + 2]) for n in range(1, len(corners) - 1)]
            form = draw(st.sampled_from(["{}", "{}/1", "{}//2", "{}/-1/2"]))
            words = [
                "f",
                *(form.format(draw(st.sampled_from([c + 1, c - len(verts)]))) for c in corners),
            ]
        else:
            verts.append(draw(st.tuples(*[st.floats(width=32, allow_nan=False)] * 3)))
            words = ["v", *map(repr, verts[-1]), *draw(st.sampled_from([[], ["1", "0", "1"]]))]
        lines.append(draw(gaps).join(words) + draw(st.sampled_from(["", " ", " # v 1 2 3"])))
        lines += draw(st.sampled_from([[], [""], ["vn 0 0 1"], ["# C:\\"], ["g v f"]]))
    text = draw(st.sampled_from(["", "\ufeff", " "])) + "\n".join(lines)
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"]))).encode(), {
        "verts": np.array(verts, np.float32).reshape(-1, 3),
        "faces": np.array(faces, np.int64).reshape(-1, 3),
    }


@given(meshes())
def test_both_parsers_give_the_mesh_that_was_written(case):
    text, expected = case
    assert_sample(mesh.parse_lines(text), expected)
    assert_sample(mesh.parse_words(text), expected)


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(
    "line",
    [
        "v 1 2",
        "v 1 2 x",
        "v 1,5 2 3",
        "f 1 2",
        "f 0 1 2",
        "f 1 2 999",
        "f 1 2 -999",
        "f 1 2 3.0",
        "f 1 2 /3",
        "f 1 2 -",
        "f 1 2 " + "9" * 30,
    ],
)
def test_a_bad_line_is_a_bad_sample_that_names_it(tmp_path, line, copies):
    (tmp_path / "1.obj").write_text(TRIANGLE)
    (tmp_path / "2.obj").write_text(TRIANGLE * copies + line)
    loader = fl.Loader(tmp_path, 2, on_error="skip")
    assert [batch.size for batch in loader] == [1]
    assert loader.errors[0].file.endswith("2.obj")
    assert f"line {4 * copies + 1}" in loader.errors[0].cause


def test_meshes_are_found_by_content_and_among_textures(tmp_path):
    (tmp_path / "nameless").write_text(f"# A comment\nmtllib a.mtl\n{TRIANGLE}")
    assert fl.open(tmp_path / "nameless").format == "obj"
    (tmp_path / "nameless").unlink()
    for name in ("a.obj", "a.mtl", "a.png"):
        (tmp_path / name).write_text(TRIANGLE)
    data = pickle.loads(pickle.dumps(fl.open(tmp_path)))
    verts = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.float32)
    assert_reads_as(data, [{"verts": verts, "faces": np.array([[0, 1, 2]])}])


def test_shapenet_adds_ids_and_category_names(shared):
    folder = shared / "obj" / "shapenet-layout"
    (batch,) = fl.Loader(folder, 5)
    assert batch["synset_id"].tolist() == ["02691156"] * 4 + ["03001627"]
    # The taxonomy has no name for the last synset.
    assert batch["label"].tolist() == ["airplane"] * 4 + ["03001627"]
    assert set(batch["model_id"]) == {path.name for path in folder.glob("0*/*")}
    sizes = {"airplane": 4, "plane": 4, "03001627": 1}
    assert {name: len(fl.open(folder, categories=name)) for name in sizes} == sizes
    assert fl.open(folder / "02691156")[0]["label"] == "airplane"


def test_categories_come_from_a_synset_list_too(tmp_path):
    for synset in ("04460130", "03624134"):
        (models := tmp_path / synset / "m" / "models").mkdir(parents=True)
        (models / "model_normalized.obj").write_text(TRIANGLE)
    (tmp_path / "shapenet_synset_list").write_text("04460130 tower\n03624134 knife\n")
    data = fl.open(tmp_path, categories=["tower"], columns=["label"])
    assert_reads_as(data, [{"label": "tower"}])
    assert len(fl.open(tmp_path, categories=[])) == 2
    with pytest.raises(fl.UsageError, match="Did you mean 'knife'"):
        fl.open(tmp_path, categories=["knive"])
