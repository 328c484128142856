"""Files that other libraries wrote: the public ones, or synthetic twins in the same layout."""

import json

import numpy as np
from PIL import Image

from feedline.bench.synthetic import field
from tests.support import detection
from tests.support.detection import put, turned_file
from tests.support.images import encoded, picture


def matches(folder, pattern):
    """The sorted paths. There is at least one, so that a loop over them checks something."""
    paths = sorted(folder.glob(pattern))
    assert paths, f"nothing in {folder} matches {pattern}"
    return paths


class Corpus:
    """`corpus / "photos/pixabay"` is a path. A synthetic top folder is written on first use."""

    def __init__(self, root, public):
        self._root, self.public = root, public

    def __truediv__(self, path):
        top = self._root / path.partition("/")[0]
        if not self.public and not top.exists():
            top.mkdir()
            _WRITERS[top.name](top)
        return self._root / path


def _scene(seed, height, width):
    """Pixels with detail at every scale, as a photo has."""
    rng = np.random.default_rng(seed)
    pixels = picture(seed, height, width) * 0.6 + field(rng, height, width) * 35 + 50
    return np.clip(pixels, 0, 255).astype(np.uint8)


def _photos(folder):
    for seed in range(22):
        size = (401 + 4 * seed, 640)[:: -1 if seed % 4 == 3 else 1]
        options = {"quality": 75 + seed, "subsampling": seed % 3, "optimize": bool(seed % 2)}
        put(folder / f"pixabay/{seed:02}.jpg", encoded(_scene(seed, *size), "JPEG", **options))


def _images(folder):
    pixels = _scene(0, 90, 121)
    for turn in range(1, 9):
        put(folder / f"exif/scene_{turn}.jpg", turned_file(pixels, turn))
    for sampling in range(3):
        options = {"progressive": True, "subsampling": sampling}
        put(folder / f"progressive/{sampling}.jpg", encoded(_scene(1, 333, 500), "JPEG", **options))
    put(folder / "misnamed/jpeg.png", encoded(pixels, "JPEG"))
    put(folder / "misnamed/png.jpeg", encoded(pixels, "PNG"))
    (folder / "modes").mkdir()
    (folder / "pngsuite").mkdir()
    image = Image.fromarray(pixels)
    for mode in ("L", "RGB", "CMYK"):
        image.convert(mode).save(folder / f"modes/{mode}.jpg")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        for level in (0, 9):
            image.convert(mode).save(folder / f"pngsuite/{mode}-{level}.png", compress_level=level)


def _coco(folder):
    for name, scenes in (
        ("coco2017/instances.json", detection.SCENES * 7),
        ("sahi/terrain1_coco.json", detection.SCENES[:1]),
    ):
        content = detection.coco_content(scenes)
        detection.put_images(put(folder / name, json.dumps(content)).parent / "images", scenes)


def _parquet(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = np.random.default_rng(0).integers(0, 50, 300)
    table = pa.table(
        {
            "int_col": numbers.astype(np.int32),
            "bigint_col": numbers << 40,
            "float_col": numbers.astype(np.float32) / 4,
            "double_col": numbers / 3,
            "bool_col": numbers > 20,
            "gaps": pa.array(numbers, mask=numbers < 9),
            "text": [f"wörd {number}" for number in numbers],
            "time": numbers.astype("M8[ms]"),
            "list": [list(range(number % 4)) for number in numbers],
            "struct": [{"a": number, "b": str(number)} for number in numbers.tolist()],
        }
    )
    for number, codec in enumerate(("none", "snappy", "gzip", "zstd", "lz4")):
        options = {"use_dictionary": number < 3, "data_page_version": f"{1 + number % 2}.0"}
        pq.write_table(table, folder / f"{codec}.parquet", 128, compression=codec, **options)
    pq.write_to_dataset(table, folder / "sagemaker-multi", max_rows_per_file=200, row_group_size=50)


def _hdf5(folder):
    import h5py

    values = np.arange(70 * 6).reshape(70, 2, 3) % 100
    layouts = {
        "contiguous": {},
        "chunked": {"chunks": (9, 1, 2)},
        "gzip": {"chunks": (16, 2, 3), "compression": "gzip", "shuffle": True, "fletcher32": True},
        "lzf": {"compression": "lzf"},
    }
    for version in ("earliest", "latest"):
        with h5py.File(folder / f"{version}.h5", "w", libver=version) as file:
            file["text"] = [f"wörd {number}" for number in range(70)]
            for name, layout in layouts.items():
                for dtype in ("u1", ">i2", "<i8", "f2", ">f8"):
                    file.create_dataset(f"{name}/{dtype}", data=values.astype(dtype), **layout)


def _obj(folder):
    from trimesh import creation

    for shape in ("box", "icosphere", "capsule", "uv_sphere"):
        for normals in (False, True):
            mesh = getattr(creation, shape)()
            mesh.export(folder / f"{shape}-{normals}.obj", include_normals=normals)


def _npy(folder):
    np.save(folder / "pixels.npy", picture(0))
    np.save(folder / "columns.npy", np.asfortranarray(picture(1), ">f4"))


def _zarr(folder):
    import zarr

    for version in (2, 3):
        path = folder / f"v{version}.zarr"
        zarr.create_array(path, data=picture(0), chunks=(10, 40, 3), zarr_format=version)


def _webdataset(folder):
    from webdataset import TarWriter

    for name in ("plain.tar", "packed.tar.gz"):
        with TarWriter(str(folder / name)) as shard:
            for number in range(5):
                shard.write({"__key__": str(number), "png": picture(number), "cls": number})


def _tfrecord(folder):
    import tensorflow as tf

    for name, compression in (("plain.tfrecord", ""), ("packed.tfrecord.gz", "GZIP")):
        with tf.io.TFRecordWriter(str(folder / name), compression) as file:
            for number in range(5):
                features = {"feature": {"ids": {"int64_list": {"value": range(1 + number)}}}}
                file.write(tf.train.Example(features=features).SerializeToString())


_WRITERS = {
    "npy": _npy,
    "zarr": _zarr,
    "webdataset": _webdataset,
    "tfrecord": _tfrecord,
    "photos": _photos,
    "images": _images,
    "coco": _coco,
    "voc": detection.voc,
    "parquet": _parquet,
    "hdf5": _hdf5,
    "obj": _obj,
}
