"""Short ways to call MLIO's interface."""

import contextlib
import os
import threading

import feedline.compat.mlio as mlio
from feedline.compat.mlio.integ.numpy import as_numpy


def params(dataset, batch_size=4, **options):
    """Bytes become stores in memory."""
    stores = dataset if isinstance(dataset, list) else [dataset]
    stores = [mlio.InMemoryStore(each) if isinstance(each, bytes) else each for each in stores]
    return mlio.DataReaderParams(stores, batch_size, **options)


def batches(reader, feature=0):
    return [as_numpy(example[feature])[:, 0].tolist() for example in reader]


def values(reader, feature=0):
    return [value for batch in batches(reader, feature) for value in batch]


def described(reader):
    return {each.name: each.data_type.name for each in reader.read_schema().attributes}


@contextlib.contextmanager
def channel(path, *epochs, first=0):
    """Real FIFOs, fed one after the other as SageMaker does."""
    fifos = [f"{path}_{first + number}" for number in range(len(epochs))]
    for fifo in fifos:
        os.mkfifo(fifo)

    def feed():
        for fifo, content in zip(fifos, epochs, strict=True):
            with contextlib.suppress(BrokenPipeError), open(fifo, "wb") as pipe:
                pipe.write(content)

    writer = threading.Thread(target=feed, daemon=True)
    writer.start()
    yield str(path)
    writer.join(10)
    assert not writer.is_alive(), "a FIFO was not read"
