"""Consumers with known faults and known costs."""

import mmap
import os
import signal
import subprocess
import sys
import time

import numpy as np

import feedline as fl
from feedline.bench import Consumer
from feedline.bench.consumers.collate import densify
from feedline.bench.consumers.native_reader_info.columns import fields_of
from feedline.formats.lines import COUNTING_KERNEL
from feedline.jit.loading import on_compiling


class Honest(Consumer):
    def epoch(self, number):
        data, size = self.work.data, self.work.batch_size
        order = self.change(list(range(len(data))))
        return (data.take(order[start : start + size]) for start in range(0, len(order), size))

    def change(self, order):
        return order


class Compiles(Honest):
    imports = ("numba",)

    @classmethod
    def prepare(cls, work):
        on_compiling.append(lambda compiling: time.sleep(16 * compiling))
        assert COUNTING_KERNEL.get()


class Drops(Honest):
    def change(self, order):
        return order[1:]


class Repeats(Honest):
    def change(self, order):
        return [order[1], *order[1:]]


class Alters(Honest):
    def epoch(self, number):
        for batch in super().epoch(number):
            batch["x"][batch.indices == 7, -1] += 1
            yield batch


class DropsWhenTimed(Honest):
    def epoch(self, number):
        return list(super().epoch(number))[number > 0 :]


class Crashes(Honest):
    def epoch(self, number):
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", "stray"])
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs(Honest):
    def epoch(self, number):
        time.sleep(600)


def _burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


class Burns(Honest):
    """0.25 s of CPU in a worker that ends, and as much in one that stays."""

    def epoch(self, number):
        for stays in (False, True):
            done, tell = os.pipe()
            if not (child := os.fork()):
                _burn(0.25)
                os.write(tell, b"x")
                time.sleep(600 * stays)
                os._exit(0)
            os.read(done, 1)
            if not stays:
                os.waitpid(child, 0)
        return super().epoch(number)


class Shares(Honest):
    """200 MiB that four workers have in common."""

    def __init__(self, work):
        super().__init__(work)
        self.memory = np.ones(200 << 20, np.uint8)
        for _ in range(4):
            if not os.fork():
                time.sleep(600)
                os._exit(0)


class Maps(Honest):
    """Keeps the data mapped, so that it cannot be evicted."""

    @classmethod
    def prepare(cls, work):
        with open(work.data._view.source.locate(0)[0], "rb") as file:
            cls.mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        cls.mapping.read()


class LeavesBoxes(Consumer):
    """Crops the images, and delivers the stored values of one column."""

    column = "boxes"

    def epoch(self, number):
        work = self.work
        options = {"crop": work.crop, "workers": 0, "world_size": 1}
        for batch in fl.Loader(work.data, work.batch_size, **options):
            yield densify({**batch, self.column: work.data.take(batch.indices)[self.column]})


class LeavesLabels(LeavesBoxes):
    column = "labels"


class Native(Honest):
    """Asks what the frameworks' own readers ask."""

    @classmethod
    def prepare(cls, work):
        fields_of(work)


class Slow(Honest):
    def epoch(self, number):
        for batch in super().epoch(number):
            time.sleep(0.02)
            yield batch
