"""`tindra inspect`."""

import numpy as np
import onnx.parser
import pytest

import tindra


@pytest.fixture
def network(make_model):
    return make_model(
        """(float[batch,3,h,w] x, float[batch,8,1,1] gate) => (float[?,?,?,?] y) {
            [conv] c = Conv<pads = [1,1,1,1]>(x, weight)
            g = Mul(c, gate)
            ones = Constant<value = float[2] {1, 1}>()
            scales = Concat<axis = 0>(ones, twos)
            y = Resize(g, , scales)
        }""",
        weight=np.ones((8, 3, 3, 3), np.float32),
        twos=np.float32([2, 2]),
    )


def test_shapes_and_flops_are_symbolic(network):
    report = tindra.inspect(network)
    assert report.opsets == {"ai.onnx": 20}
    assert report.inputs[0] == {"name": "x", "type": "float32", "shape": ["batch", 3, "h", "w"]}
    assert report.outputs[0].shape == ["batch", 8, "2*h", "2*w"]
    assert (report.nodes, report.parameters, report.weight_bytes) == (5, 220, 880)
    conv = next(op for op in report.operators if op.name == "Conv")
    assert (conv.nodes, conv.flops, conv.flops_expression) == (1, None, "432*batch*h*w")


def test_fixed_axes_give_numbers(cli, cli_json, network):
    report = cli_json("inspect", network, "--shape", "x=2x3x10x5")
    assert report["outputs"][0]["shape"] == [2, 8, 20, 10]
    assert report["flops"] == sum(op["flops"] for op in report["operators"]) >= 43_200 + 800
    same = tindra.inspect(network, dim={"batch": 2, "h": 10, "w": 5})
    assert same.to_dict() == report
    assert cli("inspect", network, "--shape", "x=2x3x10x5").stdout.rstrip() == str(same)
    assert "43.2 k" in str(same)


def test_unsupported_operators_are_listed_and_declarations_bridge_them(cli, make_model):
    path = make_model(
        onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20, "com.example": 2]>
            g (float[2,3] x) => (float[?,?] y) <float[2,3] b> {
                [first] a = com.example.Foo(x)  b = com.example.Foo(a)  y = Transpose(b) }""")
    )
    report = tindra.inspect(path)
    assert report.unsupported == [
        {"name": "Foo", "domain": "com.example", "opset": 2, "nodes": 2, "first_node": "first"}
    ]
    assert (report.outputs[0].shape, report.uncounted_nodes) == ([3, 2], 2)
    result = cli("inspect", path)
    assert result.returncode == 0 and "unsupported: Foo" in result.stdout


def test_a_faulty_model_is_described_with_a_warning(cli, make_model):
    result = cli("inspect", make_model("(float[2,3] x) => (float[2,3] y) { [bad] y = MatMul(x, x) }"))
    assert result.returncode == 0 and "MatMul" in result.stdout
    assert "node 'bad'" in result.stderr and "tindra check" in result.stderr


def test_the_plan_lists_partitions_in_running_order(cli, cli_json, make_model):
    path = make_model(
        "(float[n,8] x) => (float[n,8] y) { [first] a = MatMul(x, w) [middle] b = Softmax(a) [last] y = MatMul(b, w) }",
        w=np.arange(64, dtype=np.float32).reshape(8, 8),
    )
    report = cli_json("inspect", path, "--plan", "--dim", "n=5", "--exclude-ops", "Softmax")
    assert [
        (partition["backend"], [name for step in partition["steps"] for name in step["nodes"]])
        for partition in report["partitions"]
    ] == [("cpu", ["first"]), ("reference", ["middle"]), ("cpu", ["last"])]
    assert report["partitions"][-1]["steps"][-1]["output_shape"] == [5, 8]
    assert "Plan for x [5, 8]" in cli("inspect", path, "--plan", "--dim", "n=5").stdout
    assert [partition.backend for partition in tindra.inspect(path, plan=True).partitions] == ["cpu"]
    assert "partitions" not in cli_json("inspect", path)
