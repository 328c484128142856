import numpy as np
import pytest
import scipy.sparse

import feedline as fl

DENSE = np.eye(8, 5, dtype=np.float32)
DATA = {
    "x": np.arange(8 * 2048, dtype=np.float32).reshape(8, 2048),
    "label": np.arange(8),
    "flag": np.arange(8) > 3,
    "boxes": [np.full((n % 3, 4), n, np.float32) for n in range(8)],
    "sparse": scipy.sparse.csr_array(DENSE),
    "text": list("abcdefgh"),
    "day": np.arange(8).astype("M8[D]"),
}
FRAMEWORKS = ["torch", "tensorflow", "jax"]


def tensor_type(to):
    return getattr(__import__(to), "Array" if to == "jax" else "Tensor")


@pytest.mark.parametrize("to", FRAMEWORKS)
def test_numbers_become_tensors_and_the_rest_stays(to):
    batch = list(fl.Loader(DATA, 4, to=to))[1]
    assert (batch.size, batch.indices.tolist()) == (4, [4, 5, 6, 7])
    for name in ("x", "label", "flag"):
        assert isinstance(batch[name], tensor_type(to))
        np.testing.assert_array_equal(np.asarray(batch[name]), DATA[name][4:])
    for tensor in (batch["boxes"][1], batch["boxes"][1:].padded(-1)):
        assert isinstance(tensor, tensor_type(to))
    assert np.asarray(batch["boxes"][1]).tolist() == [[5] * 4] * 2
    assert np.asarray(batch["boxes"].padded(-1))[:, :, 0].tolist() == [
        [4, -1],
        [5, 5],
        [-1, -1],
        [7, -1],
    ]
    sparse = batch["sparse"]
    dense = (
        sparse.to_dense()
        if to == "torch"
        else sparse.todense()
        if to == "jax"
        else __import__(to).sparse.to_dense(sparse)
    )
    np.testing.assert_array_equal(np.asarray(dense), DENSE[4:])
    assert (batch["text"].tolist(), batch["day"].dtype) == (list("efgh"), np.dtype("M8[D]"))


@pytest.mark.parametrize("to", FRAMEWORKS)
def test_a_tensor_shares_the_batchs_memory(to):
    addresses = []

    def note(batch):
        addresses.append(batch["x"].ctypes.data)
        return batch

    batches = list(fl.Loader({"x": DATA["x"]}, 4, batch_transform=note, to=to, workers=0))
    assert [np.from_dlpack(batch["x"]).ctypes.data for batch in batches] == addresses


@pytest.mark.parametrize("to", FRAMEWORKS)
def test_a_kept_tensor_is_never_overwritten_by_later_batches(to):
    values = np.arange(200, dtype=np.float32)[:, None] * np.ones(20_000, np.float32)
    kept = [
        batch["x"] for step, batch in enumerate(fl.Loader({"x": values}, 2, to=to)) if step % 9 == 0
    ]
    assert [np.unique(np.asarray(x)).tolist() for x in kept] == [
        [n, n + 1] for n in range(0, 200, 18)
    ]


@pytest.mark.parametrize("to", FRAMEWORKS)
def test_a_masked_column_names_fill_and_a_missing_device_is_refused(to):
    data = {"n": np.ma.MaskedArray([1, 2], [False, True])}
    with pytest.raises(fl.UsageError, match="fill="):
        list(fl.Loader(data, 2, to=to))
    batch = fl.Loader(fl.open(data, fill=-1), 2, to=to, device="cpu").peek()
    assert np.asarray(batch["n"]).tolist() == [1, -1]
    with pytest.raises(fl.UsageError, match="device"):
        fl.Loader(data, 2, to=to, device="cuda:99")


def test_jax_never_cuts_large_integers_silently():
    with pytest.raises(fl.UsageError, match="JAX_ENABLE_X64"):
        list(fl.Loader({"id": np.array([2**40])}, 1, to="jax"))


def test_a_batch_works_where_each_framework_takes_a_dict():
    import jax
    import tensorflow as tf
    import torch

    def total(batch):
        return batch["a"] + batch["b"]

    def batch(to):
        return fl.Loader({"a": np.ones(2, "f4"), "b": np.full(2, 2, "f4")}, 2, to=to).peek()

    doubled = torch.utils._pytree.tree_map(lambda tensor: 2 * tensor, batch("torch"))
    assert jax.jit(total)(batch("jax")).tolist() == [3, 3]
    assert tf.function(total, autograph=False)(batch("tensorflow")).numpy().tolist() == [3, 3]
    assert total(doubled).tolist() == [6, 6]


def test_torch_moves_batches_to_another_device():
    batch = fl.Loader({"x": DATA["x"], "boxes": DATA["boxes"]}, 4, to="torch", device="meta").peek()
    assert batch["x"].device.type == batch["boxes"][1].device.type == "meta"


def test_keras_fits_on_the_tf_data_view_and_each_pass_is_a_new_epoch():
    import keras

    x = np.random.default_rng(0).random((96, 3), np.float32)
    data = {
        "x": x,
        "y": x @ np.array([1, -2, 3], np.float32),
        "id": np.arange(96),
        "run": DATA["boxes"] * 12,
    }
    view = fl.Loader(data, 10, shuffle=True).as_tf_dataset()
    passes = [[int(n) for batch in view for n in batch["id"]] for _ in range(2)]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(96))
    assert passes[0] != passes[1]
    assert (int(view.cardinality()), view.element_spec["run"].shape.as_list()) == (
        10,
        [None, None, 4],
    )
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.3), "mse")
    model.fit(
        fl.Loader(data, 10, shuffle=True).as_tf_dataset("x", "y"),
        epochs=15,
        verbose=0,
        shuffle=False,
    )
    np.testing.assert_allclose(model.get_weights()[0][:, 0], [1, -2, 3], atol=0.05)


@pytest.mark.gpu
def test_batches_arrive_whole_on_the_gpu_while_it_is_busy():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    values = np.random.default_rng(0).random((512, 50_000), np.float32)
    busy, kept = torch.ones(2048, 2048, device="cuda"), []
    for batch in fl.Loader({"x": values}, 8, to="torch", device="cuda"):
        busy = busy @ busy / 2048
        kept.append(batch["x"].clone())
    np.testing.assert_array_equal(torch.cat(kept).cpu().numpy(), values)
