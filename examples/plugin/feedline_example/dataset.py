"""The data set `waves`. Its parameters are the keys of its config."""

import numpy as np

from feedline.bench import SuiteData


def waves(*, count: int, length: int = 256) -> SuiteData:
    """Noisy sine waves, each with its frequency. A data set of files would return their path."""
    rng = np.random.default_rng(0)
    frequency = rng.uniform(1, 20, count).astype(np.float32)
    phase = 2 * np.pi * frequency[:, None] * np.linspace(0, 1, length)
    signal = (np.sin(phase) + rng.normal(0, 0.1, phase.shape)).astype(np.float32)
    return SuiteData({"signal": signal, "frequency": frequency}, synthetic=True)
