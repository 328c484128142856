"""DSI-Bench's suites: a YAML file names a data set, a batch size and a number of workers."""

from feedline.core.plugin_registry import Registry

DATASETS = Registry(
    "dataset_type",
    "feedline.datasets",
    {
        "test": "feedline.bench.suites.datasets:integers",
        "oadat": "feedline.bench.suites.datasets:hdf5_rows",
        "icon": "feedline.bench.suites.datasets:hdf5_rows",
        "imagenet": "feedline.bench.suites.datasets:imagenet",
        "shapenet": "feedline.bench.suites.datasets:shapenet",
    },
)
