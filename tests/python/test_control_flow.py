"""Loops, sequences and values whose rank only a run can tell keep their answers and reach the tuned kernels."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import tindra

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return np.array(RANDOM.standard_normal(shape) / 2, np.float32)


def model_of(graph, opset=17, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model.SerializeToString()


def assert_right(model, *feeds, ours=None):
    ours, theirs = ours or tindra.InferenceSession(model), onnxruntime.InferenceSession(model)
    for feed in feeds:
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert np.shape(got) == np.shape(wanted)
            np.testing.assert_allclose(got, wanted, atol=2e-5)


def kernels(model, feed):
    """Those of the cpu back end that a run calls."""
    with tempfile.TemporaryDirectory() as folder:
        options = tindra.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = tindra.InferenceSession(model, options)
        session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"]["kernel"] for event in events if event["args"].get("provider") == "cpu"]


# As PyTorch exports squeeze(dim) on an axis whose size is not fixed.
AFTER_IF = """(float[steps, 2, 6, n] x) => (float[?, ?, ?] y) {
    size = Shape <start = 3> (x)
    is_one = Equal(size, one)
    s = If(is_one) <then_branch = a () => (float[] t) { t = Squeeze(x, three) },
                    else_branch = b () => (float[] e) { e = Identity(x) }>
    states = LSTM <hidden_size = 4> (s, w, r)
    flat = Squeeze(states, one)
    m = MatMul(flat, head)
    y = Tanh(m)
}"""
WEIGHTS = {"one": [1], "three": [3], "w": floats(1, 16, 6), "r": floats(1, 16, 4), "head": floats(4, 3)}


def test_layers_after_an_if_whose_branches_differ_in_rank():
    model, feed = model_of(AFTER_IF, **WEIGHTS), {"x": floats(5, 2, 6, 1)}
    assert_right(model, feed, {"x": floats(9, 2, 6, 1)})
    assert {"lstm", "matmul + tanh"} <= set(kernels(model, feed))
    result = tindra.verify(model, inputs=feed)
    assert result.verdict == "passed", result


def test_a_rank_that_does_not_suit_is_an_error_of_that_run_alone():
    model = model_of(AFTER_IF, **WEIGHTS)
    session = tindra.InferenceSession(model)
    with pytest.raises(tindra.Error, match="LSTM"):
        session.run(None, {"x": floats(5, 2, 6, 2)})
    assert_right(model, {"x": floats(5, 2, 6, 1)}, ours=session)


def test_a_compiled_file_keeps_what_is_deferred(tmp_path):
    model = model_of(AFTER_IF, **WEIGHTS)
    tindra.compile(model, tmp_path / "model.tindra")
    assert_right(model, {"x": floats(5, 2, 6, 1)}, ours=tindra.InferenceSession(tmp_path / "model.tindra"))


ANY_RANK = """(float[] x) => (float[] y, float[] z) {
    turned = Transpose(w)
    m = MatMul(x, turned)
    y = Relu(m)
    shape = Shape(x)
    z = Reshape(y, shape)
}"""


def test_an_input_of_any_rank_from_many_threads():
    model = model_of(ANY_RANK, w=floats(200, 200))
    session = tindra.InferenceSession(model)
    feeds = [{"x": floats(*[2] * rank, 200)} for rank in range(5)] * 3
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feed: assert_right(model, feed, ours=session), feeds))
    assert "matmul + relu" in kernels(model, feeds[1])


def test_more_forms_than_are_worth_preparing():
    model = model_of("(float[] a, float[] b) => (float[] y) { y = Add(a, b) }")
    assert_right(model, *({"a": floats(*[2] * a), "b": floats(*[2] * b)} for a in range(5) for b in range(5)))


def test_layers_between_items_of_sequences():
    graph = """(float[n, 8] x) => (float[] y) {
        parts = SplitToSequence <axis = 1> (x, four)
        a = SequenceAt(parts, first)
        b = MatMul(a, w)
        again = SequenceConstruct(b, a)
        c = SequenceAt(again, first)
        d = MatMul(c, w)
        y = Add(d, b)
    }"""
    model, feed = model_of(graph, four=4, first=0, w=floats(4, 4)), {"x": floats(3, 8)}
    assert_right(model, feed)
    assert kernels(model, feed) == ["matmul", "matmul", "add"]


def loop(body, results, start="x"):
    return f"""(int64 trips, float[n, 4] x) => ({", ".join(f"float[] y{i}" for i in range(results))}) {{
        {", ".join(f"y{i}" for i in range(results))} = Loop(trips, yes, {start})
        <body = b (int64 i, bool go, float[] v) => (bool on, {", ".join(f"float[] r{i}" for i in range(results))}) {{
            on = Identity(go)
            {body}
        }}>
    }}"""


@pytest.mark.parametrize(
    ("body", "results"),
    [
        ("m = MatMul(v, w)  r0 = Tanh(m)  r1 = Cast <to = 1> (i)", 2),
        # The same value twice, an input, a capture, and something that follows from shapes.
        (
            "r0 = Add(v, x)  r1 = Identity(r0)  r2 = Identity(v)  r3 = Identity(x)"
            "  s = Shape(v)  r4 = Cast <to = 1> (s)",
            5,
        ),
        ("r0 = Concat <axis = 0> (v, x)", 1),
        ("u = Unsqueeze(v, zero)  r0 = MatMul(u, w)", 1),
        # The shapes stay for a while, and then change.
        ("k = Div(i, three)  e = Add(k, one)  s = Slice(w, zero, e)  t = ReduceMean(v)  r0 = Add(s, t)", 1),
    ],
)
def test_the_trips_of_a_loop(body, results):
    model = model_of(loop(body, results), yes=True, w=floats(4, 4), zero=[0], one=[1], three=[3])
    assert_right(model, *({"trips": np.array(trips), "x": floats(n, 4)} for trips, n in [(1, 2), (8, 2), (8, 3)]))


def test_the_body_of_a_loop_is_simplified_by_the_ranks_that_hold(tmp_path):
    body = "a = Transpose <perm = [1, 0]> (v)  b = Transpose <perm = [1, 0]> (a)  r0 = Tanh(b)"
    report = tindra.optimize(model_of(loop(body, 1), yes=True), tmp_path / "o.onnx", inputs={"trips": np.array(3)})
    assert "Transpose" not in report.after.operators


def test_appending_leaves_the_shorter_sequence_as_it_was():
    graph = """(float[2] a, float[2] b) => (seq(float[2]) three, seq(float[2]) left, seq(float[2]) right) {
        one = SequenceConstruct(a)
        two = SequenceInsert(one, a)
        three = SequenceInsert(two, a)
        four = SequenceInsert(three, b)
        left = SequenceInsert(four, a)
        right = SequenceInsert(four, b)
    }"""
    assert_right(model_of(graph), {"a": floats(2), "b": floats(2)})


def test_a_long_sequence_built_in_a_loop():
    graph = """(int64 trips) => (int64[n] y) {
        empty = SequenceEmpty <dtype = 7> ()
        all = Loop(trips, yes, empty) <body = b (int64 i, bool go, seq(int64) s) => (bool on, seq(int64) longer) {
            on = Identity(go)
            longer = SequenceInsert(s, i)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
    }"""
    (y,) = tindra.InferenceSession(model_of(graph, yes=True)).run(None, {"trips": np.array(10_000)})
    np.testing.assert_array_equal(y, np.arange(10_000))


@pytest.mark.parametrize("given", ["w", "r", "b", "wrb"])
@pytest.mark.parametrize(
    ("op", "gates", "settings"),
    [("LSTM", 4, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1"), ("RNN", 1, "")],
)
def test_recurrent_weights_that_are_inputs(given, op, gates, settings):
    units = 21
    weights = {
        "w": floats(2, gates * units, 5),
        "r": floats(2, gates * units, units) / 2,
        "b": floats(2, 2 * gates * units),
    }
    feed = {"x": floats(4, 3, 5)} | {name: weights.pop(name) for name in given}
    inputs = ", ".join(
        f"float[{', '.join(f'{name}{axis}' for axis in range(v.ndim))}] {name}" for name, v in feed.items()
    )
    node = f'y, h = {op} <hidden_size = {units}, direction = "bidirectional"{settings}> (x, w, r, b)'
    model = model_of(f"({inputs}) => (float[] y, float[] h) {{ {node} }}", **weights)
    assert_right(model, feed)
    assert op.lower() in kernels(model, feed)


def test_a_region_computes_only_the_outputs_that_are_asked_for():
    graph = "(float[] x, int64 i) => (float[] a, float[] b) { a = Relu(x)  g = Gather(x, i)  b = Neg(g) }"
    session, feed = tindra.InferenceSession(model_of(graph)), {"x": floats(3), "i": np.array(7)}
    np.testing.assert_array_equal(session.run(["a"], feed)[0], np.maximum(feed["x"], 0))
    with pytest.raises(tindra.Error, match="index 7"):
        session.run(["b"], feed)


def test_the_outputs_of_a_region_share_memory_with_nothing():
    graph = """(float[] x) => (float[] a, float[] b, float[] c) { a = Relu(x)  b = Relu(x)  c = Mul(x, one) }"""
    feed = {"x": floats(3)}
    a, b, c = tindra.InferenceSession(model_of(graph, one=np.float32(1))).run(None, feed)
    np.testing.assert_array_equal(c, feed["x"])
    assert not np.shares_memory(a, b) and not np.shares_memory(c, feed["x"])
