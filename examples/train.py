"""Trains a small classifier on class folders of images, and resumes where it was stopped.

    python examples/train.py photos/ --checkpoint run.pt
    torchrun --nproc-per-node 2 examples/train.py photos/ --checkpoint run.pt

Kill it at any moment and start it again, with any number of processes.
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import feedline as fl
from feedline.vision import Flip, Normalize, RandomResizedCrop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--trace", help="write each step's samples to TRACE.<rank>")
    options = parser.parse_args()

    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    data = fl.open(options.data)
    loader = fl.Loader(
        data,
        options.batch_size,
        shuffle=True,
        crop=RandomResizedCrop(32, scale=(0.5, 1)),
        transform=[Flip(), Normalize(0.5, 0.25)],
        to="torch",
    )

    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(16, len(data.classes or ())))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    step = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(loader.epoch, options.epochs):
        for batch in loader:
            step += 1
            if options.trace:
                with open(f"{options.trace}.{loader.rank}", "a") as log:
                    print(json.dumps([step, batch.indices.tolist()]), file=log)
            losses = nn.functional.cross_entropy(
                network(batch["image"]), batch["label"], reduction="none"
            )
            # After a resume on more ranks, an epoch's last batch may be filler.
            loss = (losses * torch.from_numpy(batch.indices >= 0)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if loader.rank == 0:  # The loader's state is the same on every rank.
                draft = options.checkpoint.with_suffix(".tmp")
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()} | {"step": step},
                    draft,
                )
                draft.replace(options.checkpoint)
        if loader.rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.3f}\n{loader.stats()}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
