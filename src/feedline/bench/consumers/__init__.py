"""Consumers: each iterates any data set with one framework."""

from feedline.core.plugin_registry import Registry

CONSUMERS = Registry(
    "consumer",
    "feedline.consumers",
    {
        "feedline": "feedline.bench.consumers.feedline_loader:Feedline",
        "python": "feedline.bench.consumers.python:Python",
        "pytorch": "feedline.bench.consumers.pytorch:PyTorch",
        "tensorflow": "feedline.bench.consumers.tensorflow.tf_data:TensorFlow",
        "tensorflow_sequence": (
            "feedline.bench.consumers.tensorflow.keras_sequence:TensorFlowSequence"
        ),
        "dali_pytorch": "feedline.bench.consumers.dali.to_pytorch:DaliPyTorch",
        "dali_tensorflow": "feedline.bench.consumers.dali.to_tensorflow:DaliTensorFlow",
        "grain": "feedline.bench.consumers.grain:Grain",
        "spdl": "feedline.bench.consumers.spdl:Spdl",
        "pyarrow": "feedline.bench.consumers.data_libraries.pyarrow_polars:PyArrow",
        "polars": "feedline.bench.consumers.data_libraries.pyarrow_polars:Polars",
        "tensorstore": "feedline.bench.consumers.data_libraries.tensorstore:TensorStore",
        "datasets": "feedline.bench.consumers.data_libraries.huggingface:Datasets",
    },
)
