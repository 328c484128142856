"""The table of built-in formats. Entries are "module:attribute", and are imported on first use."""

FORMATS = {
    "images": "feedline.formats.images.format:IMAGES",
    "segmentation": "feedline.formats.segmentation.format:SEGMENTATION",
    "audio": "feedline.formats.clips.format:AUDIO",
    "video": "feedline.formats.clips.format:VIDEO",
    "npy": "feedline.formats.numpy_files.npy:NPY",
    "npy_single": "feedline.formats.numpy_files.npy_single:NPY_SINGLE",
    "npz": "feedline.formats.numpy_files.npz:NPZ",
    "pickle": "feedline.formats.pickles.format:PICKLE",
    "hdf5": "feedline.formats.hdf5.format:HDF5",
    "zarr": "feedline.formats.zarr.format:ZARR",
    "csv": "feedline.formats.csv.format:CSV",
    "parquet": "feedline.formats.parquet.format:PARQUET",
    "arrow": "feedline.formats.arrow.format:ARROW",
    "jsonl": "feedline.formats.jsonl.format:JSONL",
    "text": "feedline.formats.text.format:TEXT",
    "tokens": "feedline.formats.tokens.format:TOKENS",
    "tfrecord_single": "feedline.formats.tfrecord.format:TFRECORD_SINGLE",
    "tfrecord_multi": "feedline.formats.tfrecord.format:TFRECORD_MULTI",
    "recordio": "feedline.formats.recordio.format:RECORDIO",
    "webdataset": "feedline.formats.webdataset.format:WEBDATASET",
    "obj": "feedline.formats.obj.format:OBJ",
    "coco": "feedline.formats.annotations.coco:COCO",
    "widerface": "feedline.formats.annotations.widerface:WIDERFACE",
    "tt100k": "feedline.formats.annotations.tt100k:TT100K",
    "voc": "feedline.formats.annotations.voc:VOC",
    "yolo": "feedline.formats.annotations.yolo:YOLO",
}

SIGNATURES = [
    # First, because a record starts with its length and a tar file with a member's name, and
    # these may look like any magic number.
    "feedline.formats.tfrecord:SIGNATURE",
    "feedline.formats.webdataset:SIGNATURE",
    # Before anything lists the files, because a Zarr store may hold millions of chunks.
    "feedline.formats.zarr:SIGNATURE",
    "feedline.formats.annotations.find:SIGNATURE",
    "feedline.formats.images:SIGNATURE",
    "feedline.formats.hdf5:SIGNATURE",
    "feedline.formats.parquet:SIGNATURE",
    "feedline.formats.recordio:SIGNATURE",
    "feedline.formats.arrow:SIGNATURE",
    "feedline.formats.numpy_files:NPY_SIGNATURE",
    "feedline.formats.numpy_files:NPZ_SIGNATURE",
    "feedline.formats.pickles:SIGNATURE",
    "feedline.formats.obj:SIGNATURE",
    "feedline.formats.csv:SIGNATURE",
    "feedline.formats.clips:VIDEO_SIGNATURE",
    "feedline.formats.clips:AUDIO_SIGNATURE",
    "feedline.formats.jsonl:SIGNATURE",
    "feedline.formats.text:SIGNATURE",
    "feedline.formats.tokens:SIGNATURE",
]
"""Asked in this order. Recognising any file imports them all, so their modules must be light."""
