"""`tindra extract`."""

import numpy as np
import onnx
import pytest

import tindra

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5


@pytest.fixture
def network(make_model):
    return make_model(
        """(float[n,4] x, float[n,2] other) => (float[n,2] y) {
            [dense] product = MatMul(x, weight)
            hidden = Relu(product)
            left, right = Split<axis = 1, num_outputs = 2>(hidden)
            both = Sub(left, right)
            [last] y = Add(both, other)
        }""",
        weight=2 * np.eye(4, dtype=np.float32),
    )


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    return tindra.InferenceSession(path)


def test_the_two_halves_make_the_whole(cli_json, network, tmp_path):
    head = cli_json("extract", network, tmp_path / "head.onnx", "--outputs", "hidden")
    assert [port["name"] for port in head["inputs"]] == ["x"]
    assert head["outputs"] == [{"name": "hidden", "type": "float32", "shape": ["n", 4]}]
    tail = tindra.extract(network, tmp_path / "tail.onnx", ["hidden", "other"])
    assert (head["nodes_after"], tail.nodes_after, tail.nodes_before) == (2, 3, 5)
    assert not onnx.load(tmp_path / "tail.onnx").graph.initializer

    other = np.ones((3, 2), np.float32)
    (hidden,) = checked(tmp_path / "head.onnx").run(None, {"x": X})
    (y,) = checked(tmp_path / "tail.onnx").run(None, {"hidden": hidden, "other": other})
    np.testing.assert_array_equal(y, checked(network).run(None, {"x": X, "other": other})[0])


def test_cuts_one_output_of_a_node_and_a_weight_in_place(network):
    tindra.extract(network, network, ["left", "x", "weight"], ["both", "left"], dim={"n": 3})
    left = np.full((3, 2), 100, np.float32)
    session = checked(network)
    both, same = session.run(None, {"left": left, "x": X, "weight": np.eye(4, dtype=np.float32)})
    assert session.get_inputs()[0].shape == [3, 2]
    np.testing.assert_array_equal(both, 100 - np.maximum(X[:, 2:], 0))
    np.testing.assert_array_equal(same, left)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--outputs", "hiden"], "no tensor named 'hiden'. Did you mean 'hidden'?"),
        (["--outputs", "prod"], "Did you mean 'product'?"),
        (["--inputs", "dense"], "That is a node, which makes 'product'"),
        (["--inputs", "hidden"], "depend on 'other' (read by node 'last' (Add)), which the cut leaves unfed"),
        (["--outputs", "y,y"], "'y' is named twice"),
    ],
)
def test_a_wrong_cut_is_explained_and_writes_nothing(cli_error, network, tmp_path, arguments, message):
    assert message in cli_error("extract", network, tmp_path / "out.onnx", *arguments)
    assert not (tmp_path / "out.onnx").exists()


def test_an_input_that_nothing_needs_is_kept_with_a_warning(network, tmp_path):
    report = tindra.extract(network, tmp_path / "out.onnx", ["x", "other"], "product")
    assert report.warnings == ["no output depends on 'other'"]
    assert len(checked(tmp_path / "out.onnx").get_inputs()) == 2


def test_an_unsupported_operator_can_be_cut_away_if_its_output_is_declared(make_model, tmp_path):
    body = "{ t = Frobnicate(x)  y = Neg(t) }"
    tindra.extract(make_model(f"(float[2] x) => (float[2] y) <float[2] t> {body}"), tmp_path / "out.onnx", "t")
    assert checked(tmp_path / "out.onnx").run(None, {"t": np.float32([1, 2])})[0].tolist() == [-1, -2]
    with pytest.raises(ValueError, match="neither declared nor inferable"):
        tindra.extract(make_model(f"(float[2] x) => (float[2] y) {body}"), tmp_path / "out.onnx", "t")
