import json
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import trimesh
import yaml
from PIL import Image

import feedline as fl
from feedline.bench.suites.config import read_suite
from feedline.bench.suites.plan import open_suite


@pytest.fixture
def opened(tmp_path):
    def open_config(dataset_type, **keys):
        entries = {"suite_name": "S", "dataset_type": dataset_type, "batch_size": 2}
        entries |= {"num_threads": 1} | keys
        if "path" in keys:
            entries["path"] = str(keys["path"])
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(entries))
        return open_suite(read_suite(tmp_path / "suite.yaml"), {})

    return open_config


def compressed_share(array):
    return len(zlib.compress(array.tobytes())) / array.nbytes


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("oadat", {"sc_BP": (256, 256), "sc,lv128_BP": (256, 256)}),
        ("icon", {"lwflx_up": (71,), "clc": (70,), "cosmu0": ()}),
    ],
)
def test_a_sample_is_one_row_of_each_key(opened, tmp_path, kind, shapes):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["other"] = np.arange(2)
        for key, shape in shapes.items():
            root.create_dataset(key, data=rng.random((3, *shape), "f4"), compression="gzip")
    spec, defaults = opened(kind, path=tmp_path, filename="a.h5", key=list(shapes))
    assert (spec.paths, spec.synthetic) == ([str(tmp_path / "a.h5")], False)
    assert defaults["samples"] == 3
    sample = spec.open()[2]
    assert list(sample) == list(shapes)
    with h5py.File(tmp_path / "a.h5") as root:
        for key in shapes:
            np.testing.assert_array_equal(sample[key], root[key][2])


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "val [1]"
    folder.mkdir()
    for n in range(1, 121):
        image = Image.new("L" if n == 2 else "RGB", (30, 20), n if n == 2 else (n, 2 * n, 9))
        image.save(folder / f"ILSVRC2012_val_{n:08}.JPEG")
    return folder


@pytest.mark.parametrize(("amount", "count"), [(1, 1), (112, 112), (120, 120), (0, 120)])
def test_imagenet_is_the_first_files_in_place(opened, photos, amount, count):
    files = sorted(photos.iterdir())[:count]
    spec, defaults = opened("imagenet", path=photos, amount=amount)
    assert len(spec.paths) < 10
    assert defaults["samples"] == count
    stored = fl.open(spec.paths, decode=False, **spec.options).take(range(count))
    assert list(stored["image"]) == [file.read_bytes() for file in files]
    (batch,) = fl.Loader(spec.open(), batch_size=count, crop=defaults["crop"], workers=0)
    assert list(batch) == ["image"]
    expected = np.array([Image.open(f).convert("RGB").resize((224, 224)) for f in files[:3]])
    np.testing.assert_allclose(batch["image"][:3], expected, atol=2)


def test_imagenet_leaves_out_what_is_no_image_in_the_folder_itself(opened, photos):
    (photos / "ILSVRC2012_val_00000001.JPEG.txt").write_text("a label")
    (photos / "more").mkdir()
    Image.new("RGB", (4, 4)).save(photos / "more" / "a.jpg")
    assert opened("imagenet", path=photos)[1]["samples"] == 120


def test_imagenet_never_measures_fewer_images_than_asked(opened, photos):
    with pytest.raises(fl.DataError, match="holds 120 images, and amount is 2,048"):
        opened("imagenet", path=photos, amount=2048)
    with pytest.raises(fl.DataError, match="No image lies directly in"):
        opened("imagenet", path=photos.parent)
    with pytest.raises(fl.UsageError, match="amount must be a whole number of at least 0"):
        opened("imagenet", path=photos, amount=-1)


@pytest.mark.parametrize(
    ("key", "labels"), [("tower", ["tower"]), ([], ["knife", "tower"]), (None, ["knife", "tower"])]
)
def test_shapenet_gives_the_meshes_of_the_named_categories(opened, tmp_path, key, labels):
    root, box = tmp_path / "ShapeNetCore.v2", trimesh.creation.box()
    synsets = {"03624134": "knife", "04460130": "tower"}
    for synset in synsets:
        (root / synset / "abc" / "models").mkdir(parents=True)
        box.export(root / synset / "abc" / "models" / "model_normalized.obj")
    (root / "taxonomy.json").write_text(
        json.dumps([{"synsetId": synset, "name": name} for synset, name in synsets.items()])
    )
    data = opened("shapenet", path=root, key=key)[0].open()
    assert [data[n]["label"] for n in range(len(data))] == labels
    np.testing.assert_array_equal(data[0]["verts"], box.vertices)
    np.testing.assert_array_equal(data[0]["faces"], box.faces)


def test_a_missing_path_is_an_error_and_not_synthetic_data(opened, tmp_path):
    with pytest.raises(fl.DataError, match=r"gone does not exist\. Correct the key 'path'"):
        opened("imagenet", path=tmp_path / "gone")


@pytest.mark.parametrize("kind", ["test", "oadat", "icon", "imagenet", "shapenet"])
def test_synthetic_data_is_labelled_and_has_the_count_asked_for(opened, kind):
    for count in (1, 3):
        spec, defaults = opened(kind, synthetic_samples=count)
        assert (spec.synthetic, defaults["samples"]) == (True, count)


def test_synthetic_arrays_have_the_real_shapes_and_compress_a_little(opened):
    with h5py.File(opened("oadat", synthetic_samples=3)[0].source) as root:
        assert {key: (a.shape, a.dtype) for key, a in root.items()} == dict.fromkeys(
            ["sc_BP", "sc,lv128_BP"], ((3, 256, 256), np.float32)
        )
        assert not np.array_equal(root["sc_BP"], root["sc,lv128_BP"])
        assert 0.7 < compressed_share(root["sc_BP"][:]) < 0.97
    with h5py.File(opened("icon", synthetic_samples=100)[0].source) as root:
        shapes = {key: array.shape for key, array in root.items()}
        assert shapes == {"lwflx_up": (100, 71), "clc": (100, 70), "cosmu0": (100,)}
        assert len(np.unique(root["lwflx_up"], axis=0)) == 100
        assert 0.1 < compressed_share(root["clc"][:]) < 0.5


def test_cached_synthetic_data_is_not_reused_for_other_keys(opened):
    for key in ("clc", "cosmu0"):
        with h5py.File(opened("icon", synthetic_samples=2, key=key)[0].source) as root:
            assert list(root) == [key]


def test_synthetic_meshes_lie_in_shapenets_layout(opened):
    spec, _ = opened("shapenet", synthetic_samples=3, key=["tower", "knife"])
    files = list(Path(spec.source).glob("*/*/models/model_normalized.obj"))
    assert sorted(file.parts[-4] for file in files) == ["03624134", "04460130", "04460130"]
    sizes = {len(trimesh.load(file, process=False).vertices) for file in files}
    assert len(sizes) == 3
    assert all(1000 <= size <= 5000 for size in sizes)
