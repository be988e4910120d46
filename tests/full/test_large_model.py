"""A model above protobuf's 2 GiB, through `optimize` and `compile`. It needs about 7 GB of disk and 5 GB of memory."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tindra
from catalog import TOLERANCE, relative_error

WIDTH = 1024
ROWS = 2**31 // (4 * WIDTH) + 16  # The table alone is above 2 GiB, and the matrix lies beyond it.
IDS = np.int64([0, 12_345, ROWS - 17, ROWS - 1])


def external(name, shape, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "large.data", "offset": offset, "length": 4 * shape[0] * shape[1]}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture(scope="module")
def large():
    """The model's path and its answer. Unlike pytest's own, the folder goes as soon as the tests are done."""
    random = np.random.default_rng(0)
    rows, matrix = (random.standard_normal((count, WIDTH), np.float32) for count in (len(IDS), WIDTH))
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Identity", ["rows"], ["same"]),
        helper.make_node("MatMul", ["same", "matrix"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", WIDTH])],
        [external("table", (ROWS, WIDTH), 0), external("matrix", matrix.shape, 4 * ROWS * WIDTH)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "large.onnx"
        path.write_bytes(model.SerializeToString())
        with path.with_suffix(".data").open("wb") as data:
            # The other rows are zeros, and take no room.
            for row, values in [*zip(IDS, rows, strict=True), (ROWS, matrix)]:
                data.seek(4 * WIDTH * int(row))
                data.write(values.tobytes())
        yield path, rows @ matrix


def assert_right(session, expected):
    assert relative_error(session.run(None, {"ids": IDS})[0], expected) <= TOLERANCE


def test_optimize(large):
    path, expected = large
    output = path.with_name("optimized.onnx")
    report = tindra.optimize(path, output, inputs={"ids": IDS})
    assert report.compared
    assert output.with_name("optimized.onnx.data").stat().st_size > 2**31
    onnx.checker.check_model(output)
    assert [node.op_type for node in onnx.load(output, load_external_data=False).graph.node] == ["Gather", "MatMul"]
    for engine in tindra, onnxruntime:
        assert_right(engine.InferenceSession(output), expected)


def test_compile(large):
    path, expected = large
    output = path.with_suffix(".tindra")
    report = tindra.compile(path, output)
    assert min(report.portable.bytes, report.prepared.bytes) > 2**31
    assert tindra.check(output).passed
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_right(tindra.InferenceSession(output), expected)
    with pytest.warns(UserWarning, match="prepared again"):
        assert_right(tindra.InferenceSession(output, tindra.SessionOptions(exclude_ops=["Det"])), expected)
