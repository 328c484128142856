"""Arrays of many shapes and dtypes, for property tests."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def chunked_arrays(draw):
    """An array, and a shape for its chunks."""
    shape = (draw(st.integers(1, 12)), *draw(st.lists(st.integers(1, 5), max_size=2)))
    dtype = draw(st.sampled_from(["u1", "<i2", ">i4", "<f4", ">f8", "<f2", "<c8", "?"]))
    values = np.random.default_rng(draw(st.integers(0, 9))).integers(0, 100, shape) % (
        2 if dtype == "?" else 100
    )
    return values.astype(dtype), tuple(draw(st.integers(1, size)) for size in shape)
