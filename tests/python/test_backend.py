"""The entry points of ONNX's back-end API."""

import numpy as np
import onnx
import pytest

import tindra.backend
from tindra.errors import InvalidArgumentError


@pytest.fixture
def negate(make_model):
    return onnx.load(make_model("(float[2] x) => (float[2] y) { y = Neg(x) }"))


def test_inputs_by_position_by_name_or_alone(negate):
    x = np.float32([1, -2])
    for inputs in ([x], {"x": x}, x):
        outputs = tindra.backend.run_model(negate, inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [-1, 2]
    with pytest.raises(InvalidArgumentError, match=r"expected 1 inputs \(x\), but got 2"):
        tindra.backend.run_model(negate, [x, x])


def test_devices(negate):
    assert tindra.backend.supports_device("CPU")
    assert not tindra.backend.supports_device("CUDA:0")
    with pytest.raises(InvalidArgumentError, match="'CUDA' is not supported"):
        tindra.backend.prepare(negate, "CUDA")


def test_run_node_follows_the_opset():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    x = np.zeros((1, 2, 2), np.float32)
    assert tindra.backend.run_node(node, [x])[0][0, 0, 0] == 0.5
    assert tindra.backend.run_node(node, [x], opset_version=11)[0][0, 0, 0] == 0.25


def test_run_node_with_omitted_inputs_and_sequences():
    clip = onnx.helper.make_node("Clip", ["x", "", "highest"], ["y"])
    assert tindra.backend.run_node(clip, [np.int32([1, 5]), np.int32(3)])[0].tolist() == [1, 3]
    join = onnx.helper.make_node("ConcatFromSequence", ["items"], ["y"], axis=0)
    assert tindra.backend.run_node(join, [[np.int64([1]), np.int64([2, 3])]])[0].tolist() == [1, 2, 3]
