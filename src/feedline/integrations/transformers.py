"""transformers' Trainer, with Loaders as its data sets."""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate.utils import recursively_apply

from feedline.api.as_dataloader import AsDataLoader
from feedline.api.loader import Loader
from feedline.core.batch import Batch
from feedline.core.errors import UsageError, warn
from feedline.core.ragged import Ragged

STATE_FILE = "feedline_loader.json"
_ONLY_FILLER = "feedline_only_filler"


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`train_dataset`, `eval_dataset` and what `predict` takes may each be a Loader.

    The Loader's batch size, order and seed count, and the arguments' do not. Checkpoints hold its
    state. Evaluation is in stored order, and filler never reaches the loss or the results.
    """

    _resumed_state: dict[str, Any] | None = None

    def get_train_dataloader(self) -> Any:
        if not isinstance(loader := self.train_dataset, Loader):
            return super().get_train_dataloader()
        self.args.per_device_train_batch_size = self._train_batch_size = loader.batch_size
        if (state := self._resumed_state) is not None:
            loader.load_state_dict(state)
            _warn_of_other_steps(loader, state)
        return _Inputs(loader, self._wanted_columns(), training=True)

    def _wanted_columns(self) -> Collection[str] | None:
        self._set_signature_columns_if_needed()
        return self._signature_columns if self.args.remove_unused_columns else None

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not isinstance(data, Loader):
            return super().get_eval_dataloader(eval_dataset)
        return self.get_test_dataloader(data)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return super().get_test_dataloader(test_dataset)
        self.args.per_device_eval_batch_size = test_dataset.batch_size
        return _Inputs(test_dataset._in_stored_order(), self._wanted_columns(), training=False)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, _Inputs):
            return super().evaluation_loop(dataloader, *arguments, **options)
        self.gather_function = functools.partial(self._gathered, dataloader)
        with dataloader.loader, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*the last step has filler")
            return super().evaluation_loop(dataloader, *arguments, **options)

    def _gathered(self, inputs: _Inputs, values: Any) -> Any:
        def gather(tensor: torch.Tensor) -> Any:
            return inputs.loader.gather(inputs.latest, tensor)

        return recursively_apply(gather, values)

    def compute_loss(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """A rank that has only filler must still take part in the step."""
        weightless = inputs.pop(_ONLY_FILLER, False)
        loss = super().compute_loss(model, inputs, *arguments, **options)
        return loss * 0 if weightless else loss

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        folder, self._resumed_state = resume_from_checkpoint, None
        if folder is True:
            folder = transformers.trainer_utils.get_last_checkpoint(self.args.output_dir)
        if folder and isinstance(self.train_dataset, Loader) and not self.args.ignore_data_skip:
            if (path := Path(folder, STATE_FILE)).exists():
                self._resumed_state = json.loads(path.read_bytes())
            elif not self.train_dataset.data._view.pipe:
                warn(f"{folder} has no {STATE_FILE}, so the Loader skips as many batches.")
        return super().train(resume_from_checkpoint, *arguments, **options)

    def _save_checkpoint(self, model: Any, trial: Any, *arguments: Any, **options: Any) -> None:
        loader = self.train_dataset
        if isinstance(loader, Loader) and self.args.should_save and not loader.data._view.pipe:
            folder = Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / STATE_FILE).write_text(json.dumps(loader.state_dict()))
        super()._save_checkpoint(model, trial, *arguments, **options)


def _warn_of_other_steps(loader: Loader, state: Mapping[str, Any]) -> None:
    before = {each["world_size"] * each["batch_size"] for each in state["delivered"][-1:]}
    if before - {now := loader.world_size * loader.batch_size} and not state.get("origin"):
        warn(
            f"The checkpoint took {before.pop()} samples a step, and this run takes {now}. The "
            "Trainer works out the epoch from the step, so samples will be repeated or left out. "
            "Keep batch_size * world_size, or train with the Loader's steps=."
        )


class _Inputs(AsDataLoader):
    """A Loader's batches as a model's arguments, in the form of a DataLoader."""

    def __init__(self, loader: Loader, columns: Collection[str] | None, training: bool) -> None:
        self.loader, self._columns, self._training = loader, columns, training
        self.data, self.latest = loader.data, Batch()

    def __len__(self) -> int:
        return len(self.loader)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._loop()

    def _loop(self, skip: int = 0) -> Iterator[dict[str, Any]]:
        for batch in self.loader._loop(skip):
            if not isinstance(batch, Batch):
                raise UsageError("The Trainer needs the columns' names. Leave out tuples=.")
            self.latest = batch
            if batch.size > batch.padding:
                yield self._inputs(batch)
            else:
                yield self._inputs(self._stand_in) | (
                    {_ONLY_FILLER: True} if self._training else {}
                )

    @functools.cached_property
    def _stand_in(self) -> Batch:
        alone = {"rank": 0, "world_size": 1, "process_group": None, "last": "short"}
        return next(b for b in self.loader._in_stored_order(**alone) if b.size > b.padding)

    def _inputs(self, batch: Batch) -> dict[str, Any]:
        inputs = {}
        for name, values in batch.items():
            if self._columns is not None and name not in self._columns:
                continue
            if isinstance(values, Ragged):
                raise UsageError(f"Column {name!r} varies in shape. Pad it in a batch_transform.")
            if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
                values = torch.as_tensor(values)
            if batch.padding and len(values) == batch.size:
                values = values[: batch.size - batch.padding]
            inputs["labels" if name in ("label", "label_ids") else name] = values
        return inputs
