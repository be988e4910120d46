"""The norms, rotary embeddings and MultiHeadAttention of language models give onnxruntime's results, on tuned kernels.

test_language_weights.py and test_group_query_attention.py have the other operators.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from language_graphs import FLOAT_TYPES, Feed, Graph, assert_close, assert_like_onnxruntime, engines, peer, steps

import tindra

each_float_type = pytest.mark.parametrize("dtype", FLOAT_TYPES)


def assert_tuned(model: bytes, feed: Feed, kernel: str) -> None:
    assert any(backend == "cpu" and kernel in name for backend, name in steps(model, feed)), steps(model, feed)


@each_float_type
@pytest.mark.parametrize("width", [5, 576])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("outputs", [["y"], ["y", "", "", "sum"], ["y", "mean", "inverse", "sum"]])
def test_skip_norm(outputs: list[str], has_bias: bool, width: int, dtype: Any) -> None:
    g = Graph(dtype)
    operands = g.input("x", "batch", "tokens", width), g.input("skip", "rows", "tokens", width), g.floats(width)
    bias = g.floats(width) if has_bias else None
    g.op("ms.SkipSimplifiedLayerNormalization", *operands, bias, outputs=outputs, epsilon=0.01)
    model = g.model(mean=np.float32, inverse=np.float32)
    sizes = [(1, 1, 1), (2, 2, 3), (2, 1, 71)]
    feeds = [{"x": g.floats(batch, n, width), "skip": g.floats(rows, n, width)} for batch, rows, n in sizes]
    assert_like_onnxruntime(model, *feeds)
    assert_tuned(model, feeds[1], "norm")


@each_float_type
@pytest.mark.parametrize("disabled", [[], ["standardize"]])
@pytest.mark.parametrize("opset", [14, 21, 23])
def test_simplified_norm_is_one_tuned_step(opset: int, disabled: list[str], dtype: Any) -> None:
    g = Graph(dtype, opset)
    g.op("SimplifiedLayerNormalization", g.input("x", 2, 7, 80), g.floats(80), epsilon=1e-6, axis=-1, stash_type=1)
    assert_like_onnxruntime(g.model(), {"x": g.floats(2, 7, 80)})
    (part,) = tindra.inspect(g.model(), plan=True, options=tindra.SessionOptions(disabled_rules=disabled)).partitions
    assert part.backend == "cpu" and sum("norm" in step.kernel for step in part.steps) == 1


@each_float_type
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize(
    ("rank", "size", "attributes"),
    [
        (3, 8, {}),
        (3, 80, {"num_heads": 3}),
        (3, 80, {"num_heads": 3, "rotary_embedding_dim": 20}),
        (4, 48, {}),
        (4, 128, {"num_heads": 3, "rotary_embedding_dim": 64}),
    ],
)
def test_rotary_embedding(
    rank: int, size: int, attributes: dict[str, int], has_offset: bool, interleaved: int, dtype: Any
) -> None:
    def shape(batch: Any, tokens: Any) -> tuple[Any, ...]:
        return (batch, tokens, 3 * size) if rank == 3 else (batch, 3, tokens, size)

    g = Graph(dtype)
    positions = g.input("positions", *([1] if has_offset else ["batch", "tokens"]), dtype=np.int64)
    caches = g.angles(100, attributes.get("rotary_embedding_dim", size) // 2)
    x = g.input("x", *shape("batch", "tokens"))
    g.op("ms.RotaryEmbedding", x, positions, *caches, interleaved=interleaved, **attributes)
    feeds = [
        {"x": g.floats(*shape(*sizes)), "positions": g.random.integers(0, 29, 1 if has_offset else sizes)}
        for sizes in [(1, 1), (2, 3), (1, 71)]
    ]
    assert_like_onnxruntime(g.model(), *feeds)
    assert_tuned(g.model(), feeds[1], "rotary")
    for session in engines(g.model()).values():
        with pytest.raises(tindra.Error, match="outside the caches"):
            session.run(None, feeds[0] | {"positions": feeds[0]["positions"] + 100})


def test_rotary_embedding_whose_heads_follow_from_dynamic_sizes() -> None:
    g = Graph()
    g.op("ms.RotaryEmbedding", g.input("x", 2, 3, "features"), np.int64([4]), *g.angles(9, 4))
    assert_like_onnxruntime(g.model(), {"x": g.floats(2, 3, 8)}, {"x": g.floats(2, 3, 24)})


def plain_rotary(g: Graph, size: int, table: tuple[Any, ...], cut: int, heads_first: bool = True) -> bytes:
    x = g.op("Tanh", g.input("x", "batch", "tokens", 3, size))  # In a model, x is computed too.
    if heads_first:
        x = g.op("Transpose", x, perm=[0, 2, 1, 3])
    first, second = g.op("Slice", x, [0], [cut], [3]), g.op("Slice", x, [cut], [2**63 - 1], [-1], [1])
    turned = g.op("Concat", g.op("Neg", second), first, axis=-1)
    y = g.op("Add", g.op("Mul", x, g.input("cos", *table)), g.op("Mul", g.input("sin", *table), turned))
    if heads_first:
        g.op("Transpose", y, perm=[0, 2, 1, 3])
    return g.model()


def rotary_feed(g: Graph, size: int, table: tuple[Any, ...], batch: int, tokens: int) -> Feed:
    sizes = [{"batch": batch, "tokens": tokens}.get(axis, axis) for axis in table]
    return {"x": g.floats(batch, tokens, 3, size), "cos": g.floats(*sizes), "sin": g.floats(*sizes)}


@each_float_type
@pytest.mark.parametrize("size", [2, 8, 48, 80, 128])
@pytest.mark.parametrize(
    ("axes", "heads_first"), [(("batch", 1, "tokens"), True), (("tokens",), True), ((1, "tokens", 1), False)]
)
def test_a_plain_exports_rotary_is_one_pass(axes: tuple[Any, ...], heads_first: bool, size: int, dtype: Any) -> None:
    g = Graph(dtype)
    model = plain_rotary(g, size, (*axes, size), size // 2, heads_first)
    feeds = [rotary_feed(g, size, (*axes, size), *sizes) for sizes in [(1, 71), (1, 1), (2, 3)]]
    assert_like_onnxruntime(model, *feeds)
    assert_tuned(model, feeds[0], "rotary")
    if dtype == np.float32:
        assert steps(model, feeds[0]) == [("cpu", "tanh"), ("cpu", "rotary")]


def test_a_rotary_whose_tables_have_more_samples_and_tokens_than_x() -> None:
    g, table = Graph(), (2, 1, 5, 8)
    model = plain_rotary(g, 8, table, 4)
    assert_like_onnxruntime(model, feed := rotary_feed(g, 8, table, 1, 1))
    assert_tuned(model, feed, "rotary")


@pytest.mark.parametrize(("table", "cut"), [(("tokens", 8), 3), (("batch", 3, "tokens", 8), 4)])
def test_what_only_resembles_a_rotary_is_left_alone(table: tuple[Any, ...], cut: int) -> None:
    g = Graph()
    model, feed = plain_rotary(g, 8, table, cut), rotary_feed(g, 8, table, 2, 5)
    assert_like_onnxruntime(model, feed)
    assert ("cpu", "rotary") not in steps(model, feed)


HEADS = 3
# Words name the optional inputs and outputs, and a dictionary has the attributes.
ATTENTION_FORMS: dict[str, dict[str, Any]] = {
    "": {},
    "bias": {"scale": 0.3},
    "cross": {},
    "cross bias narrow": {},
    "cross split bias": {},
    "cross split marks present": {},
    "cross lengths": {},
    "cross offsets": {},
    "cross marks": {"mask_filter_value": -2.0},
    "cross square scores_bias": {},
    "cross present": {"unidirectional": 1},
    "past present": {},
    "past present bias": {"unidirectional": 1},
    "past present one_source": {"unidirectional": 1},
    "past present one_source marks scores_bias": {"unidirectional": 1},
    "past present lengths scores": {"unidirectional": 1, "mask_filter_value": -3.0},
    "cross scores_bias present scores": {},
}


def attention(g: Graph, words: list[str], size: int, attributes: dict[str, Any]) -> bytes:
    value_size = size // 2 if "narrow" in words else size
    q = g.input("q", "batch", "queries", HEADS * size)
    if "one_source" in words:
        k, v = g.op("Sin", q), g.op("Cos", q)
    elif "split" in words:
        k, v = (g.input(name, "batch", HEADS, "keys", size) for name in "kv")
    else:
        k, v = g.input("k", "batch", "keys", HEADS * size), g.input("v", "batch", "keys", HEADS * value_size)
    mask_axes = {
        "lengths": ["n"],
        "offsets": ["n"],
        "marks": ["batch", "total"],
        "square": ["batch", "queries", "total"],
    }
    masks = [g.input("mask", *mask_axes[word], dtype=np.int32) for word in words if word in mask_axes]
    inputs = [
        g.floats(HEADS * (2 * size + value_size)).astype(np.float16).astype(g.dtype) if "bias" in words else None,
        masks[0] if masks else None,
        g.input("scores_bias", 1, HEADS, "queries", "total") if "scores_bias" in words else None,
        *(g.input(name, "batch", HEADS, "past", size) for name in ("past_k", "past_v") if "past" in words),
    ]
    outputs = ["y"] + ["present_k", "present_v"] * ("present" in words) + ["scores"] * ("scores" in words)
    g.op("ms.MultiHeadAttention", q, k, v, *inputs, outputs=outputs, num_heads=HEADS, **attributes)
    return g.model()


def attention_feed(g: Graph, words: list[str], batch: int, queries: int, earlier: int) -> Feed:
    keys = queries + (earlier if "cross" in words else 0)
    past = earlier if "past" in words else 0
    sizes = {"batch": batch, "queries": queries, "keys": keys, "past": past, "total": past + keys}
    sizes["n"] = 3 * batch + 2 if "offsets" in words else batch
    feed = {}
    for port in g.inputs:
        shape = [sizes.get(axis.dim_param, axis.dim_value) for axis in port.type.tensor_type.shape.dim]
        if port.name != "mask":
            feed[port.name] = g.floats(*shape)
        elif len(shape) == 1:
            feed["mask"] = g.random.integers(1, past + keys + 1, shape, np.int32)
        else:
            feed["mask"] = g.random.integers(0, 2, shape, np.int32)
            feed["mask"][..., 0] = 1
    return feed


@each_float_type
@pytest.mark.parametrize("size", [8, 80])
@pytest.mark.parametrize("form", ATTENTION_FORMS)
def test_multi_head_attention(form: str, size: int, dtype: Any) -> None:
    g, words = Graph(dtype), form.split()
    model = attention(g, words, size, ATTENTION_FORMS[form])
    # onnxruntime's kernel takes only float32, so the same numbers go through a model of that type.
    theirs, ours = peer(attention(Graph(), words, size, ATTENTION_FORMS[form])), engines(model)
    for sizes in (1, 71, 0), (2, 3, 5), (1, 1, 599), (2, 1, 6):
        feed = attention_feed(g, words, *sizes)
        expected = theirs.run(None, {name: np.float32(x) if x.dtype == dtype else x for name, x in feed.items()})
        for name, session in ours.items():
            for port, got, wanted in zip(session.get_outputs(), session.run(None, feed), expected, strict=True):
                # Hidden scores are the lowest number, which would widen the tolerance.
                assert_close(np.maximum(got, -99), np.maximum(wanted, -99).astype(dtype), f"{port.name} of {name}")
    if "scores" not in words:
        assert_tuned(model, feed, "attention")


@pytest.mark.parametrize("beams", [0, 3])
def test_multi_head_attention_in_a_buffer(beams: int) -> None:
    g = Graph()
    fresh = [g.input(name, 6, 1, HEADS * 32) for name in "qkv"]
    past = [g.input(name, 6, HEADS, 10, 32) for name in ("past_k", "past_v")]
    sources = g.input("sources", 2, beams, 10, dtype=np.int32) if beams else None
    inputs = *fresh, None, None, None, *past, g.input("length", 1, dtype=np.int32), sources
    g.op("ms.MultiHeadAttention", *inputs, outputs=["y", "present_k", "present_v"], num_heads=HEADS)
    feed = {name: g.floats(6, 1, HEADS * 32) for name in fresh} | {name: g.floats(6, HEADS, 10, 32) for name in past}
    feed["length"] = np.int32([7])
    if beams:
        feed["sources"] = g.random.integers(0, beams, (2, beams, 10), np.int32)
    expected = peer(g.model()).run(None, feed)[0]
    for name, session in engines(g.model()).items():
        y, *present = session.run(None, feed)
        assert_close(y, expected, name)
        for got, part in zip(present, "kv", strict=True):
            wanted = feed[f"past_{part}"].copy()
            wanted[:, :, 7] = feed[part].reshape(6, HEADS, 32)
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 2, 3, 3, 4)], "packed queries, keys and values"),
        ([(1, 2, 10)] * 3, "10 features do not divide by 3"),
        ([(1, 2, 12), (1, 5, 12), (1, 4, 12)], "keys and values must be equal"),
        ([(1, 2, 12)] * 3 + [(35,)], r"must have the shape \[36\]"),
    ],
)
def test_malformed_multi_head_attention_is_refused_at_load(shapes: list[tuple[int, ...]], message: str) -> None:
    g = Graph()
    g.op("ms.MultiHeadAttention", *(g.input(f"x{i}", *shape) for i, shape in enumerate(shapes)), num_heads=HEADS)
    with pytest.raises(tindra.Error, match=message):
        tindra.InferenceSession(g.model())


def test_the_tools_take_these_operators(tmp_path: Path) -> None:
    g = Graph()
    x = g.input("x", 2, 5, 24)
    turned = g.op("ms.RotaryEmbedding", x, np.int64([2]), *g.angles(9, 4))
    mixed = g.op("ms.MultiHeadAttention", turned, turned, x, g.floats(72), num_heads=HEADS, unidirectional=1)
    g.op("ms.SkipSimplifiedLayerNormalization", x, mixed, g.floats(24), outputs=["y", "", "", "sum"])
    (path := tmp_path / "model.onnx").write_bytes(g.model())
    assert tindra.inspect(path).flops >= 4 * 2 * 5 * 5 * 24
    assert (result := tindra.verify(path)).verdict == "passed", result
    tindra.optimize(path, tmp_path / "optimized.onnx")
    kept = [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node if node.domain]
    assert kept == ["RotaryEmbedding"]
    tindra.compile(path, tmp_path / "model.tindra")
    feed = {"x": g.floats(2, 5, 24)}
    np.testing.assert_array_equal(
        *(tindra.InferenceSession(p).run(None, feed) for p in (path, tmp_path / "model.tindra"))
    )
