"""Consumers: each iterates any data set with one framework."""

from feedline.core.plugins import Registry

CONSUMERS = Registry(
    "consumer",
    "feedline.consumers",
    {
        "feedline": "feedline.bench.consumers.ours:Feedline",
        "python": "feedline.bench.consumers.python:Python",
        "pytorch": "feedline.bench.consumers.pytorch:PyTorch",
    },
)
