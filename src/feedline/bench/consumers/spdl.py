"""SPDL's thread pipeline: with its own decoder for JPEG folders, else the format's library."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, TorchConsumer, Work, thread_count
from feedline.bench.consumers.format_library_reader import PlainReader, is_numeric, torch_tensor
from feedline.bench.consumers.native_reader_info.columns import NotNative, fields_of
from feedline.bench.consumers.native_reader_info.files import sample_files
from feedline.bench.consumers.native_reader_info.image_kinds import survey_images
from feedline.vision.crops import CenterCrop, Crop


def _filters(crop: Crop) -> str:
    height, width = crop.size
    flags = "flags=bilinear"
    if not isinstance(crop, CenterCrop):
        return f"scale={width}:{height}:{flags},format=rgb24"
    scale = ""
    if crop.resize is not None:
        sides = (f"'trunc({side}*{crop.resize}/min(iw,ih))'" for side in ("iw", "ih"))
        scale = f"scale={':'.join(sides)}:{flags},"
    # FFmpeg's own middle rounds halves to the even number, as CenterCrop does.
    return f"{scale}format=rgb24,crop={width}:{height}"


def _jpeg_batches(work: Work) -> Callable[[list[int]], dict[str, Any]]:
    """A function that decodes the samples with given indices by FFmpeg. Raises NotNative."""
    import spdl.io

    fields_of(work)
    if work.crop is None or not work.crop.antialias:
        raise NotNative("its decoder needs an antialiased crop")
    survey = survey_images(work.data)
    survey.require({"JPEG RGB", "JPEG L"}, work.crop)
    try:
        spdl.io.utils.get_ffmpeg_versions()
    except RuntimeError:
        raise NotNative("its decoder needs FFmpeg's libraries") from None
    paths, filters = sample_files(work.data)["image"], _filters(work.crop)
    # Naming the format spares FFmpeg its probing, and its guessing from the file's name.
    demux = spdl.io.demux_config(format="jpeg_pipe")
    load = functools.partial(
        spdl.io.load_image_batch, width=None, height=None, filter_desc=filters, demux_config=demux
    )
    labels = np.array(survey.labels, np.int64)

    def batch(indices: list[int]) -> dict[str, Any]:
        pixels = load([paths[index] for index in indices])
        images = {"image": spdl.io.to_numpy(pixels)}
        return images | {"label": labels[indices]} if len(labels) else images

    return batch


def _to_gpu(batch: Mapping[str, Any]) -> dict[str, Any]:
    import spdl.io

    tensors = {name: torch_tensor(values) for name, values in batch.items() if is_numeric(values)}
    return {**batch, **spdl.io.transfer_tensor(tensors)}


class _Tasks:
    """SPDL's source. Each pass over it gives the next epoch's batches or blocks."""

    def __init__(self, plain: PlainReader, first_epoch: int) -> None:
        self._plain = plain
        self._epochs = itertools.count(first_epoch)

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        epoch = next(self._epochs)
        return ((part, epoch) for part in self._plain.parts(epoch))


class Spdl(TorchConsumer):
    imports = ("spdl.pipeline", "spdl.io")
    extra = "peers"
    reads_urls = True

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        try:
            self._cuda_device(work)
        except ImportError:
            raise CannotRun("SPDL reaches the GPU through torch: install [torch]") from None
        self._plain = PlainReader(work)
        self.reader, self.shuffle = self._plain.reader, self._plain.shuffle
        self._jpeg_batch = None
        if work.data.format == "images":
            try:
                self._jpeg_batch, self.reader = _jpeg_batches(work), "spdl.io (FFmpeg)"
            except NotNative as reason:
                self.reader += f" ({reason})"
        self._transfers = ThreadPoolExecutor(1)
        self._pipeline: Any = None
        self._next_epoch: int | None = None

    @classmethod
    def prepare(cls, work: Work) -> None:
        # This looks at the files, and loads FFmpeg and torch, which is like an import.
        cls(work)

    def _read(self, task: tuple[Any, int]) -> Any:
        return self._plain.read(*task) if self._jpeg_batch is None else self._jpeg_batch(task[0])

    def _build(self, first_epoch: int) -> Any:
        from spdl.pipeline import PipelineBuilder

        threads = max(1, thread_count(self.work))
        # Stopping a pipeline takes 0.1 s, so one serves all epochs, as SPDL advises.
        builder = PipelineBuilder().add_source(_Tasks(self._plain, first_epoch), continuous=True)
        # By default it would reorder its results, and drop those that fail.
        builder = builder.pipe(self._read, concurrency=threads, output_order="input")
        if self.work.device == "gpu" and self._plain.by_sample:
            # The transfer keeps its stream and pinned memory for each thread, so it gets one.
            builder = builder.pipe(_to_gpu, executor=self._transfers)
        return builder.add_sink(max(2, threads)).build(
            num_threads=threads, max_failures=0, use_thread_output_queue=True
        )

    def _parts(self, number: int) -> Iterator[Any]:
        if number != self._next_epoch:
            self._stop()
            self._pipeline = self._build(number)
            self._pipeline.start()
        self._next_epoch = None
        yield from self._pipeline.get_iterator()
        self._next_epoch = number + 1

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        if self._plain.by_sample:
            return self._parts(number)
        batches = self._plain.batches(self._parts(number))
        return map(_to_gpu, batches) if self.work.device == "gpu" else batches

    def _stop(self) -> None:
        pipeline, self._pipeline, self._next_epoch = self._pipeline, None, None
        if pipeline is None:
            return
        with ThreadPoolExecutor(1) as helper:
            stopping = helper.submit(pipeline.stop)
            # While its sink is full, it waits three seconds before it gives up the results.
            while wait([stopping], 0.002).not_done:
                with contextlib.suppress(Exception):  # No one wants these results, or their errors.
                    pipeline.get_item(timeout=0.01)
        stopping.result()

    def close(self) -> None:
        self._stop()
        self._transfers.shutdown()
