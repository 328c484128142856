"""A consumer in DSI-Bench's form: each thread loads and stacks whole batches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np


class BatchPerThread:
    def __init__(self, dataset, num_threads, batch_size, device):
        self.dataset, self.num_threads = dataset, max(1, num_threads)
        order = np.random.default_rng().permutation(len(dataset))
        self.batches = np.split(order, range(batch_size, len(order), batch_size))

    def load(self, indices):
        samples = [self.dataset[index] for index in indices]
        return [np.stack(column) for column in zip(*samples, strict=True)]

    def __call__(self):
        with ThreadPoolExecutor(self.num_threads) as pool:
            for _batch in pool.map(self.load, self.batches):
                pass
