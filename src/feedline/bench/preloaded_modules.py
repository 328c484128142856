"""The modules that every measuring process imports before its clock starts."""

COMMON_IMPORTS = (
    *("feedline.bench.measure.rounds", "feedline.bench.cell_runner", "numpy.random", "numpy.ma"),
    *("cv2", "simplejpeg", "PIL.Image"),
    *("PIL.JpegImagePlugin", "PIL.PngImagePlugin", "PIL.TiffImagePlugin"),
    *("google_crc32c", "google.protobuf.message_factory", "google.protobuf.descriptor_pb2"),
    *("h5py", "zarr", "zstandard", "deflate", "pyarrow.parquet", "pyarrow.compute"),
)
