import array
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import feedline.compat.mlio as mlio
from feedline.compat.mlio import DataType, integ
from feedline.compat.mlio.integ.numpy import as_numpy, as_tensor, to_numpy, to_tensor
from tests.support.mlio import params
from tests.support.recordio import framed, numbered, payload, tensor


def test_a_dense_tensor_is_a_writable_buffer_with_strides_in_elements():
    data = array.array("h", range(6))
    shared, copied = (mlio.DenseTensor([2, 3], data, [1, 2], copy=copy) for copy in (False, True))
    assert (shared.shape, shared.strides, shared.data_type) == ((2, 3), (1, 2), DataType.INT16)
    memoryview(shared)[1, 0] = 9
    assert as_numpy(shared).tolist() == [[0, 2, 4], [9, 3, 5]]
    assert (data[1], as_numpy(copied)[1, 0]) == (9, 1)
    assert (shared.data.size, shared.data.data_type) == (6, DataType.INT16)
    assert shared.data.device == mlio.Device(mlio.DeviceKind.cpu, 0)
    assert isinstance(shared, mlio.Tensor)
    assert type(shared + 1) is type(shared[0]) is np.ndarray
    with pytest.raises(ValueError, match="needs 8 elements"):
        mlio.DenseTensor([2, 4], data)


@pytest.mark.parametrize("name", [each.name for each in DataType if each.name != "SIZE"])
def test_numpy_conversions_share_or_copy_for_every_type(name):
    given = np.arange(6).reshape(2, 3).astype(name.lower().replace("string", "str"))
    given = (given.astype(object) if name == "STRING" else given).T
    view, copy = as_tensor(given), to_tensor(given)
    assert (view.strides, copy.strides, view.data_type.name) == ((1, 3), (2, 1), name)
    for back, shares in ((as_numpy(view), True), (to_numpy(view), False), (as_numpy(copy), False)):
        assert (back.tolist(), back.dtype) == (given.tolist(), given.dtype)
        assert np.shares_memory(back, given) == shares


def test_sparse_tensors_go_to_scipy_and_back_but_not_to_numpy():
    coo = mlio.CooTensor([2, 3], np.float32([5, 6]), [[0, 1], [2, 0]])
    matrix = integ.scipy.to_coo_matrix(coo)
    assert isinstance(matrix, scipy.sparse.coo_matrix)
    assert matrix.toarray().tolist() == [[0, 0, 5], [6, 0, 0]]
    assert integ.scipy.to_tensor(matrix).indices(1).tolist() == [2, 0]
    for refused in (
        lambda: as_numpy(coo),
        lambda: integ.scipy.to_coo_matrix(mlio.CooTensor([1, 1, 1], [1], [[0]] * 3)),
        lambda: mlio.CooTensor([2], [1], [[2]]),
    ):
        with pytest.raises(ValueError, match=r"tensor|coords"):
            refused()


def test_examples_and_schemas_can_be_made_by_hand():
    first = mlio.Attribute("a", DataType.INT64, [2, 3])
    second = mlio.Attribute(name="b", data_type=DataType.SIZE, shape=[2], strides=[4], sparse=True)
    assert (first.strides, first.sparse, second.strides, second.sparse) == (
        (3, 1),
        False,
        (4,),
        True,
    )
    schema = mlio.Schema(attrs=[first, second])
    assert schema.descriptors == schema.attributes == [first, second]
    features = [to_tensor(np.zeros((2, 3), int)), mlio.CooTensor([2], [1], [[0]])]
    example = mlio.Example(schema=schema, features=features)
    assert (example["b"] is features[1], example.padding, example.schema) == (True, 0, schema)
    with pytest.raises(ValueError, match="2 attributes"):
        mlio.Example(schema, features[:1])


def test_a_data_frame_includes_the_padding():
    content = framed(payload({"x": tensor([7])}, {"y": tensor([8])}))
    given = params(content, 2, last_example_handling=mlio.LastExampleHandling.PAD)
    frame = integ.pandas.to_pandas(mlio.RecordIOProtobufReader(given).read_example())
    assert frame.to_dict("list") == {"label_y": [8, 0], "x": [7, 0]}


def test_tensorflow_gets_dense_and_sparse_features():
    import tensorflow as tf

    content = 3 * framed(payload({"x": tensor([1, 2], [2, 0], [3])}, {"y": tensor([8])}))
    reader = mlio.RecordIOProtobufReader(params(content, 2))
    found = list(integ.tensorflow.make_tf_dataset(reader, ["x", "label_y"], [tf.float32] * 2))
    assert [batch["label_y"].numpy().tolist() for batch in found] == [[[8], [8]], [[8]]]
    assert tf.sparse.to_dense(found[1]["x"]).numpy().tolist() == [[2, 0, 1]]


def test_install_makes_the_name_mlio_work_and_loads_no_framework():
    program = f"""
import sys, feedline.compat.mlio
feedline.compat.mlio.install()
import mlio, mlio.integ.torch
from mlio.integ.numpy import as_numpy
assert mlio is feedline.compat.mlio and mlio.supports_s3() and mlio.supports_image_reader()
given = mlio.DataReaderParams([mlio.InMemoryStore({numbered([3])!r})], 1)
print(as_numpy(next(mlio.RecordIOProtobufReader(given))["values"]), mlio.__version__)
assert not {{"torch", "tensorflow", "pandas", "cv2", "numba"}} & set(sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[[3.  3.5]] 0.9.0\n"
