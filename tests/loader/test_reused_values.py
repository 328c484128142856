"""A data set or a transform may fill one object again for each sample."""

import pickle
import threading

import numpy as np
import pytest
import scipy.sparse
import torch

import feedline as fl


class Reusing:
    """Each column gives the sample's number plus 1, through an object that all samples share."""

    def __init__(self):
        self.list, self.dict, self.bytes, self.tensor = (
            [0],
            {"n": [0]},
            bytearray(1),
            torch.zeros(1),
        )
        self.unpickled = pickle.loads(pickle.dumps(np.zeros(1024), 4))  # Its base is bytes.
        self.array, self.sparse = np.zeros(1, int), scipy.sparse.csr_array(np.ones((1, 1)))

    def sample(self, index):
        self.list[0] = self.dict["n"][0] = self.bytes[0] = self.tensor[0] = number = index + 1
        self.array[0] = self.sparse.data[0] = self.unpickled[0] = number
        return vars(self) | {
            "array": np.broadcast_to(self.array, 1 + index % 2),
            "window": np.lib.stride_tricks.sliding_window_view(self.array, 1)[0],
            "view": np.frombuffer(memoryview(self.bytes).toreadonly(), np.uint8),
            "rows": [self.list],
        }


class Indexed(Reusing):
    __getitem__ = Reusing.sample

    def __len__(self):
        return 80


class Iterated(Reusing, torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(self.sample, range(80))


@pytest.mark.parametrize("kind", [Indexed, Iterated, Reusing])
def test_each_sample_keeps_the_values_that_it_had(kind):
    data, transform = kind(), None
    if kind is Reusing:
        own = data
        data, transform = {"n": np.arange(80)}, lambda sample: own.sample(int(sample["n"]))
    (batch,) = fl.Loader(data, 80, transform=transform, workers=0)
    found = {
        "dict": [each["n"][0] for each in batch["dict"]],
        "rows": batch["rows"].ravel().tolist(),
        "sparse": batch["sparse"].to_dense().ravel().tolist(),
        **{
            name: [int(each[0]) for each in batch[name]]
            for name in ("list", "bytes", "tensor", "array", "window", "view", "unpickled")
        },
    }
    assert found == {name: list(range(1, 81)) for name in found}


def test_a_dict_that_has_every_attribute_is_no_tensor():
    class Loose(dict):
        __getattr__ = dict.get

    loader = fl.Loader({"n": [0]}, 1, transform=lambda _: {"meta": Loose(a=1)})
    assert [batch["meta"][0] for batch in loader] == [{"a": 1}]


def test_a_column_that_is_left_out_is_not_copied():
    class Locked(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"n": n, "other": [threading.Lock()]} for n in range(3))

    (batch,) = fl.Loader(fl.open(Locked(), columns=["n"]), 3)
    assert batch["n"].tolist() == [0, 1, 2]
