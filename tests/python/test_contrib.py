"""onnxruntime's own operators run as it runs them, and the tools see them as the file has them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import tindra

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "s": np.float32(0.021),
    "t": np.float32(0.047),
    "unit": np.float32(1 / 256),
    "z": np.uint8(120),
    "zero": np.uint8(0),
    "wide_zero": np.uint16(30000),
    "scales": np.float32([0.011, 0.023, 0.037, 0.041]),
    "zeros": np.uint8([100, 110, 120, 130]),
    "other": RANDOM.integers(0, 256, (2, 4, 6, 6), np.uint8),
    "mask": RANDOM.random((6, 6)) < 0.5,
    "w": RANDOM.integers(100, 140, (4, 144), np.uint8),
    "bias": np.int32([-900, 0, 500, 7000]),
}
# The nodes that make the floats `y` from the floats `x`, or from the bytes `q` by way of the bytes `r`.
CASES = {
    "add": "r = ms.QLinearAdd(q, s, z, other, s, z, t, z)",
    "add without a zero point": "r = ms.QLinearAdd(q, s, z, other, s, z, t)",
    "mul": "r = ms.QLinearMul(q, s, z, other, s, z, t, z)",
    "concat": "r = ms.QLinearConcat <axis = 1> (t, z, q, s, z, other, t, z)",
    "where": "r = ms.QLinearWhere(mask, q, s, z, other, t, z, t, z)",
    "sigmoid": "r = ms.QLinearSigmoid(q, s, z, unit, zero)",
    "leaky relu": "r = ms.QLinearLeakyRelu <alpha = 0.3> (q, s, z, s, z)",
    "softmax": "r = ms.QLinearSoftmax <axis = 1, opset = 13> (q, s, z, unit, zero)",
    "older softmax": "r = ms.QLinearSoftmax <axis = 2, opset = 11> (q, s, z, unit, zero)",
    "average": "r = ms.QLinearAveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (q, s, z, s, z)",
    "global average": "r = ms.QLinearGlobalAveragePool(q, s, z, unit, z)",
    "gemm": "f = Flatten(q)  r = ms.QGemm <transB = 1, alpha = 0.5> (f, s, z, w, scales, zeros, bias, t, z)",
    "gemm to floats": "f = Flatten(q)  y = ms.QGemm <transB = 1> (f, s, z, w, s, z, bias)",
    "16 bits": "h = ms.QuantizeLinear(x, unit, wide_zero)  y = ms.DequantizeLinear(h, unit, wide_zero)",
    "each channel": "h = ms.QuantizeLinear <axis = 1> (x, scales, zeros)  y = ms.DequantizeLinear(h, scales, zeros)",
    "4 bits": "h = ms.QuantizeLinear(x, t, nibble)  y = ms.DequantizeLinear(h, t, nibble)",
}
FEED = {"x": np.float32(RANDOM.normal(size=(2, 4, 6, 6)))}


def save(folder: Path, nodes: str, opset: int = 17) -> Path:
    ending = "" if "y = " in nodes else "y = DequantizeLinear(r, t)"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> test (float[n, 4, 6, 6] x) => (y)'
        f"{{ q = QuantizeLinear(x, s, z)  {nodes.replace('ms.', 'com.microsoft.')}  {ending} }}"
    )
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    tensors = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in CONSTANTS.items()]
    tensors.append(onnx.helper.make_tensor("nibble", onnx.TensorProto.INT4, [], [1]))
    read = {"s", "z", *re.findall(r"\w+", nodes + ending)}
    model.graph.initializer.extend(tensor for tensor in tensors if tensor.name in read)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def faults(path: Path) -> list[Any]:
    """These models declare no shape for their output, which `check` lists as tolerated."""
    return [problem for problem in tindra.check(path).problems if problem.kind != "tolerated"]


def contrib_nodes(path: Path) -> list[str]:
    return [node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"]


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_onnxruntime_expanded_or_not(tmp_path: Path, case: str, opset: int) -> None:
    model = save(tmp_path, CASES[case], opset)
    (expected,) = onnxruntime.InferenceSession(model).run(None, FEED)
    for disabled in ([], ["expand-contrib"]):
        (got,) = tindra.InferenceSession(model, tindra.SessionOptions(disabled_rules=disabled)).run(None, FEED)
        # A value near a tie may fall on the next step.
        np.testing.assert_allclose(got, expected, atol=1.01 * CONSTANTS["t"])
        assert np.mean(np.isclose(got, expected, atol=1e-4)) > 0.95
    assert (result := tindra.verify(model, inputs=FEED)).verdict == "passed", result


def test_the_tools_see_the_file_as_it_is(tmp_path: Path) -> None:
    model = save(tmp_path, CASES["gemm"])
    report = tindra.inspect(model, dim={"n": 2})
    assert (report.nodes, report.unsupported, report.outputs[0].shape) == (4, [], [2, 4])
    assert report.flops >= 2 * 2 * 144 * 4
    assert faults(model) == []
    tindra.extract(model, tmp_path / "part.onnx", inputs=["f"], outputs=["r"])
    assert [node.op_type for node in onnx.load(tmp_path / "part.onnx").graph.node] == ["QGemm"]


@pytest.mark.filterwarnings("ignore:the model was prepared again")
@pytest.mark.parametrize("nodes", [CASES["gemm"], CASES["16 bits"]])
def test_written_files_keep_the_nodes(tmp_path: Path, nodes: str) -> None:
    model = save(tmp_path, nodes)
    tindra.optimize(model, tmp_path / "optimized.onnx")
    assert contrib_nodes(tmp_path / "optimized.onnx") == contrib_nodes(model)
    before, after = (
        onnxruntime.InferenceSession(path).run(None, FEED) for path in (model, tmp_path / "optimized.onnx")
    )
    np.testing.assert_array_equal(after, before)

    tindra.compile(model, tmp_path / "model.tindra")
    # Another back end makes the session start from the portable form.
    for options in (tindra.SessionOptions(), tindra.SessionOptions(backend="reference")):
        plain, compiled = (tindra.InferenceSession(path, options) for path in (model, tmp_path / "model.tindra"))
        np.testing.assert_array_equal(compiled.run(None, FEED), plain.run(None, FEED))


@pytest.mark.parametrize("case", [case for case in CASES if case != "older softmax"])
def test_optimize_can_leave_only_standard_nodes(tmp_path: Path, case: str) -> None:
    model = save(tmp_path, CASES[case], 21)
    tindra.optimize(model, tmp_path / "standard.onnx", standard=True, inputs=FEED)
    assert contrib_nodes(tmp_path / "standard.onnx") == []
    before, after = (onnxruntime.InferenceSession(path).run(None, FEED) for path in (model, tmp_path / "standard.onnx"))
    np.testing.assert_allclose(after, before, atol=1.01 * CONSTANTS["t"])


def test_a_node_in_a_branch_runs(tmp_path: Path) -> None:
    branches = f"then_branch = a () => (uint8[n, 4, 6, 6] r) {{ {CASES['mul']} }}"
    branches += ", else_branch = b () => (uint8[n, 4, 6, 6] same) { same = Identity(q) }"
    start = "m = ReduceMax <keepdims = 0> (x)  c = Greater(m, s)"
    branched = tindra.InferenceSession(save(tmp_path, f"{start}  o = If <{branches}> (c)  y = DequantizeLinear(o, t)"))
    plain = tindra.InferenceSession(save(tmp_path, CASES["mul"]))
    np.testing.assert_array_equal(branched.run(None, FEED), plain.run(None, FEED))


@pytest.mark.parametrize(
    ("nodes", "kind", "message"),
    [
        ("r = ms.QLinearGlobalAveragePool <channels_last = 1> (q, s, z, s, z)", "unsupported", "'channels_last'"),
        ("r = ms.QLinearConcat <axis = 1> (t, z, q, s, z, other)", "invalid", "each part needs"),
        ("r = ms.QLinearAdd(q, s, z)", "invalid", "it has 3 inputs"),
        ("r = ms.QLinearSigmoid(x, s, z, s, z)", "invalid", "DequantizeLinear"),
        ("r = ms.QLinearNothing(q)", "unsupported", "QLinearNothing"),
    ],
)
def test_what_cannot_run_is_named(tmp_path: Path, nodes: str, kind: str, message: str) -> None:
    model = save(tmp_path, nodes)
    (problem,) = faults(model)
    assert problem.kind == kind
    assert message in problem.message
    with pytest.raises(tindra.Error, match=message):
        tindra.InferenceSession(model)
