"""DSI-Bench's suites: a YAML file names a data set, a batch size and a number of workers."""

from feedline.core.plugin_registry import Registry

DATASETS = Registry(
    "dataset_type",
    "feedline.datasets",
    {
        "test": "feedline.bench.suites.built_in_data:integers",
        "oadat": "feedline.bench.suites.built_in_data:hdf5_rows",
        "icon": "feedline.bench.suites.built_in_data:hdf5_rows",
        "imagenet": "feedline.bench.suites.built_in_data:imagenet",
        "shapenet": "feedline.bench.suites.built_in_data:shapenet",
    },
)
