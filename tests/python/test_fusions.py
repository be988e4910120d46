"""What onnxruntime's optimisers write runs as it does there, on tuned kernels, and can be written as standard ONNX."""

import numpy as np
import onnx
import onnxruntime
import pytest
from language_graphs import Graph, assert_close, assert_like_onnxruntime, engines, peer, steps

import tindra

BATCH, TOKENS, PAST, HEADS, WIDTH = 2, 5, 3, 2, 8


def tokens(g):
    return g.input("x", "batch", "tokens", WIDTH), {"x": g.floats(BATCH, TOKENS, WIDTH)}


def images(g, *shape):
    return g.input("x", "batch", *shape), {"x": g.floats(BATCH, *shape)}


def whole(g, feed, name, values, *shape):
    feed[name] = np.int32(values)
    return g.input(name, *shape, dtype=np.int32)


def simple(op, *shapes, **attributes):
    def build(g):
        x, feed = tokens(g)
        g.op(f"ms.{op}", x, *(g.floats(*shape) for shape in shapes), **attributes)
        return feed

    return build


def skip_norm(skip_shape, *, shift=True, outputs=("y",)):
    def build(g):
        x, feed = tokens(g)
        rest = [g.floats(WIDTH), g.floats(WIDTH)] if shift else []
        g.op("ms.SkipLayerNormalization", x, g.floats(*skip_shape), g.floats(WIDTH), *rest, outputs=outputs)
        return feed

    return build


def matmul(a, b, **attributes):
    def build(g):
        g.op("ms.FusedMatMul", g.input("a", *a), g.input("b", *b), **attributes)
        return {"a": g.floats(*a), "b": g.floats(*b)}

    return build


def gemm(**attributes):
    def build(g):
        x, feed = images(g, 6)
        g.op("ms.FusedGemm", x, g.floats(4, 6), g.floats(4), transB=1, alpha=0.5, **attributes)
        return feed

    return build


def conv(residual=False, **attributes):
    def build(g):
        x, feed = images(g, 4, 6, 6)
        g.op("ms.FusedConv", x, g.floats(4, 2, 3, 3), g.floats(4), *[x] * residual, group=2, pads=[1] * 4, **attributes)
        return feed

    return build


def sampling(mode):
    def build(g):
        x, feed = images(g, 3, 6, 6)
        g.op("ms.GridSample", x, 0.6 * g.floats(BATCH, 4, 4, 2), mode=mode, padding_mode="border")
        return feed

    return build


def embedding(*, segments=True, mask=True, positions=None):
    def build(g):
        feed = {}
        ids = whole(g, feed, "ids", g.random.integers(0, 20, (BATCH, TOKENS)), "batch", "tokens")
        kinds = whole(g, feed, "kinds", feed["ids"] % 2, "batch", "tokens") if segments else None
        ones = whole(g, feed, "mask", MASKS["for each key"], "batch", "tokens") if mask else None
        tables = [g.floats(20, WIDTH), g.floats(9, WIDTH), g.floats(2, WIDTH) if segments else None]
        places = np.int32(g.random.integers(0, 9, (positions, TOKENS))) if positions else None
        inputs = [ids, kinds, *tables, g.floats(WIDTH), g.floats(WIDTH), ones, places]
        g.op("ms.EmbedLayerNormalization", *inputs, outputs=["y", "lengths", "sum"], epsilon=1e-5)
        return feed

    return build


MASKS = {
    "of lengths": [5, 3],
    "of ends and starts": [5, 4, 2, 0],
    "for each key": [[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]],
    "for each pair": np.arange(BATCH * TOKENS * TOKENS).reshape(BATCH, TOKENS, TOKENS) % 3,
}


def bytes_of(g, *shape, dtype=np.int8):
    """Small enough that onnxruntime's sums cannot saturate."""
    return g.random.integers(-60 if dtype == np.int8 else 0, 60, shape).astype(dtype)


def attention(mask=None, *, past=False, bias=False, sizes=(WIDTH,) * 3, quantized=False, **attributes):
    def build(g):
        x, feed = tokens(g)
        marks = kept = None
        if mask is not None:
            marks = whole(g, feed, "mask", mask, *(f"mask{axis}" for axis in range(np.ndim(mask))))
        if past:
            kept = g.input("past", 2, "batch", HEADS, "past", WIDTH // HEADS)
            feed["past"] = g.floats(2, BATCH, HEADS, PAST, WIDTH // HEADS)
        settings = {"outputs": ["y", "present"] if past else ["y"], "num_heads": HEADS, **attributes}
        if quantized:
            scale, zero = np.float32(0.03), np.uint8(120)
            scales = np.float32(g.random.uniform(0.005, 0.01, 3 * WIDTH))
            factors = g.op("QuantizeLinear", x, scale, zero), bytes_of(g, WIDTH, 3 * WIDTH)
            g.op("ms.QAttention", *factors, g.floats(3 * WIDTH), scale, scales, marks, zero, None, kept, **settings)
            return feed
        if len(set(sizes)) > 1:
            settings["qkv_hidden_sizes"] = sizes
        scores = g.floats(1, HEADS, TOKENS, TOKENS) if bias else None
        g.op("ms.Attention", x, g.floats(WIDTH, sum(sizes)) / 2, g.floats(sum(sizes)), marks, kept, scores, **settings)
        return feed

    return build


def dynamic_product(columns, dtype):
    def build(g):
        x, feed = tokens(g)
        scales = np.float32(g.random.uniform(0.01, 0.02, columns))
        zeros = bytes_of(g, *columns, dtype=dtype) // 8
        g.op("ms.DynamicQuantizeMatMul", x, bytes_of(g, WIDTH, 6, dtype=dtype), scales, zeros, g.floats(6))
        return feed

    return build


def integer_product(g):
    x, feed = tokens(g)
    g.op("DynamicQuantizeLinear", x, outputs=["q", "scale", "zero"])
    scales = np.float32(g.random.uniform(0.01, 0.02, 6))
    g.op("ms.MatMulIntegerToFloat", "q", bytes_of(g, WIDTH, 6), "scale", scales, "zero", None, g.floats(6))
    return feed


def quantized_embedding(g):
    feed = {}
    ids = whole(g, feed, "ids", g.random.integers(0, 2, (BATCH, TOKENS)), "batch", "tokens")
    shapes = [(20, WIDTH), (9, WIDTH), (2, WIDTH), (WIDTH,), (WIDTH,)]
    tables = [bytes_of(g, *shape, dtype=np.uint8) for shape in shapes]
    grids = [np.float32(0.01 * i) for i in range(1, 6)] + [np.uint8(5 * i) for i in range(1, 6)]
    g.op("ms.QEmbedLayerNormalization", ids, ids, *tables, ids, *grids, outputs=["y", "lengths"], epsilon=1e-5)
    return feed


def conversions(g):
    x, feed = tokens(g)
    grid = np.float32(0.05), np.uint8(100)
    g.op("ms.DequantizeLinear", g.op("ms.QuantizeLinear", x, *grid), *grid)
    return feed


CASES = {
    "gelu": simple("Gelu"),
    "bias gelu": simple("BiasGelu", (WIDTH,)),
    "fast gelu": simple("FastGelu"),
    "fast gelu with a bias": simple("FastGelu", (WIDTH,)),
    "quick gelu": simple("QuickGelu"),
    "quick gelu as swish": simple("QuickGelu", alpha=1.0),
    "skip norm": skip_norm((BATCH, TOKENS, WIDTH), outputs=("y", "", "", "sum")),
    "skip norm of a shared skip": skip_norm((TOKENS, WIDTH), shift=False),
    "matmul": matmul((2, 3, 4), (2, 5, 4), transB=1, alpha=0.25),
    "matmul of a transposed matrix": matmul((4, 3), (2, 4, 5), transA=1),
    "matmul of a vector": matmul((4,), (4, 5), transA=1),
    "matmul with the batch inside": matmul((3, 2, 6, 4), (5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1),
    "gemm with relu": gemm(activation="Relu"),
    "gemm with a slope": gemm(activation="LeakyRelu", activation_alpha=0.2),
    "gemm with two parameters": gemm(activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4),
    "conv": conv(activation="Tanh"),
    "conv with bounds": conv(activation="Clip", activation_params=[-0.5, 2.0]),
    "conv with a residual": conv(residual=True, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    **{f"{mode} sampling": sampling(mode) for mode in ("bilinear", "nearest", "bicubic")},
    "embedding": embedding(),
    "embedding alone": embedding(segments=False, mask=False),
    "embedding at shared positions": embedding(positions=1),
    "embedding at given positions": embedding(positions=BATCH),
    "quantised embedding": quantized_embedding,
    "attention": attention(),
    **{f"attention with a mask {name}": attention(mask) for name, mask in MASKS.items()},
    "attention with one mark for all keys": attention([[1], [1]]),
    "attention with a mild mask": attention(MASKS["of lengths"], mask_filter_value=-2.0, scale=0.3),
    "attention with a bias": attention(MASKS["for each key"], bias=True),
    "attention with wider values": attention(sizes=(4, 4, 12)),
    "causal attention": attention(MASKS["for each key"], unidirectional=1),
    "attention with a past": attention(np.arange(PAST + TOKENS) >= [[0], [2]], past=True, unidirectional=1),
    "attention with a past and starts": attention([8, 7, 1, 0], past=True, unidirectional=1),
    "quantised attention": attention(MASKS["of lengths"], quantized=True),
    "quantised attention with a past": attention(quantized=True, past=True, unidirectional=1),
    "dynamic product": dynamic_product((), np.uint8),
    "dynamic product by columns": dynamic_product((6,), np.int8),
    "integer product": integer_product,
    "conversions": conversions,
}


def built(build, opset=17, dtype=np.float32):
    g = Graph(dtype, opset)
    feed = build(g)
    return g.model(lengths=np.int32), feed


def domains(path):
    model = onnx.load(path)
    return {node.domain for node in model.graph.node} | {opset.domain for opset in model.opset_import}


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_onnxruntime(case, opset):
    assert_like_onnxruntime(*built(CASES[case], opset))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore:output 'lengths' proves nothing")
def test_verify_passes(case):
    model, feed = built(CASES[case])
    assert (result := tindra.verify(model, inputs=feed)).verdict == "passed", result


@pytest.mark.parametrize("opset", [11, 14, 18, 23])
@pytest.mark.parametrize("case", CASES)
def test_optimize_writes_standard_onnx(tmp_path, case, opset):
    model, feed = built(CASES[case], opset)
    path = tmp_path / "standard.onnx"
    tindra.optimize(model, path, inputs=feed)
    if "sampling" in case and opset < 16:
        assert domains(path) == {"", "com.microsoft"}
        with pytest.raises(tindra.Error, match=r"no standard form of com\.microsoft\.GridSample"):
            tindra.optimize(model, path, inputs=feed, standard=True)
        return
    assert domains(path) == {""}
    onnx.checker.check_model(path, full_check=True)
    for got, wanted in zip(peer(path.read_bytes()).run(None, feed), peer(model).run(None, feed), strict=True):
        assert_close(got, wanted, case)


def test_optimize_keeps_the_fusions_on_request(tmp_path):
    model, _ = built(CASES["gelu"])
    tindra.optimize(model, tmp_path / "kept.onnx", disable="expand-contrib")
    assert [node.op_type for node in onnx.load(tmp_path / "kept.onnx").graph.node] == ["Gelu"]
    assert "com.microsoft" in domains(tmp_path / "kept.onnx")


@pytest.mark.parametrize(
    ("case", "kernel"),
    [
        ("attention with a mask of lengths", "attention"),
        ("attention with a past", "attention"),
        ("quantised attention", "attention"),
        ("skip norm", "layer norm"),
        ("embedding alone", "layer norm"),
        ("gemm with relu", "matmul"),
        ("conv with a residual", "residual"),
        ("dynamic product", "integer matmul"),
        ("integer product", "integer matmul"),
        ("bilinear sampling", "grid sample"),
    ],
)
def test_reaches_a_fused_kernel(case, kernel):
    found = steps(*built(CASES[case], 14))
    assert any(backend == "cpu" and kernel in name for backend, name in found), found


@pytest.mark.parametrize("case", ["bias gelu", "skip norm", "embedding", "attention with a mask of lengths", "conv"])
def test_float16_stays_near_float32(case):
    (model, feed), (wide_model, wide_feed) = built(CASES[case], dtype=np.float16), built(CASES[case])
    expected = peer(wide_model).run(None, wide_feed)
    for name, session in engines(model).items():
        for got, wanted in zip(session.run(None, feed), expected, strict=True):
            assert got.dtype == (np.float16 if wanted.dtype == np.float32 else wanted.dtype)
            np.testing.assert_allclose(got, wanted, atol=0.02, err_msg=name)


def normalized(x, groups, scale, shift):
    """With the channels last."""
    grouped = np.float64(x).reshape(len(x), -1, groups, x.shape[-1] // groups)
    centred = grouped - grouped.mean((1, 3), keepdims=True)
    return (centred / np.sqrt(centred.var((1, 3), keepdims=True) + 1e-5)).reshape(x.shape) * scale + shift


def assert_gives(g, feed, *expected):
    """For operators that onnxruntime has only on a GPU."""
    for name, session in engines(g.model()).items():
        for got, wanted in zip(session.run(None, feed), expected, strict=True):
            assert_close(got, wanted.astype(g.dtype), name)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("last", "swish"), [(1, 1), (0, 0)])
def test_group_norm(tmp_path, dtype, last, swish):
    g = Graph(dtype, 14)
    x, feed = images(g, 6, 6, 6)
    scale, shift = np.float32(g.floats(6)), np.float32(g.floats(6))
    g.op("ms.GroupNorm", x, scale, shift, groups=3, activation=swish, channels_last=last)
    y = normalized(feed["x"] if last else np.moveaxis(feed["x"], 1, 3), 3, scale, shift)
    y = y / (1 + np.exp(-y)) if swish else y
    assert_gives(g, feed, y if last else np.moveaxis(y, 3, 1))
    assert any(kernel.startswith("group norm") for _, kernel in steps(g.model(), feed))
    tindra.optimize(g.model(), tmp_path / "standard.onnx", standard=True)
    assert_close(
        peer((tmp_path / "standard.onnx").read_bytes()).run(None, feed)[0],
        engines(g.model())["default"].run(None, feed)[0],
        "written",
    )


def test_skip_group_norm():
    g = Graph()
    x, feed = images(g, 3, 3, 4)
    scale, shift, skip, bias = g.floats(4), g.floats(4), g.floats(BATCH, 4), g.floats(4)
    g.op("ms.SkipGroupNorm", x, scale, shift, skip, bias, groups=2, activation=0, outputs=["y", "sum"])
    total = feed["x"] + skip[:, None, None] + bias
    assert_gives(g, feed, normalized(total, 2, scale, shift), total)


def test_the_other_layers_of_diffusion_models():
    g = Graph()
    x, feed = images(g, 3, 3, 4)
    weights, bias = g.floats(4, 1, 1, 4), g.floats(4)
    g.op("ms.BiasSplitGelu", g.op("ms.BiasAdd", g.op("ms.NhwcConv", x, weights), bias, x), bias)
    left, right = np.split(feed["x"] @ weights[:, 0, 0].T + 2 * bias + feed["x"], 2, axis=-1)
    gelu = Graph()
    gelu.op("Gelu", gelu.input("x", *right.shape))
    assert_gives(g, feed, left * peer(gelu.model()).run(None, {"x": right})[0])


def test_a_square_mask_for_the_longest_text():
    square = np.tri(9)[None, None].repeat(BATCH, axis=0)
    model, feed = built(attention(square, past=True))
    causal, causal_feed = built(attention(past=True, unidirectional=1))
    for got, wanted in zip(
        tindra.InferenceSession(model).run(None, feed), peer(causal).run(None, causal_feed), strict=True
    ):
        assert_close(got, wanted, "square mask")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (attention(do_rotary=1), "'do_rotary' is not supported"),
        (attention(qkv_hidden_sizes=[8, 8, 4]), "the sum of 'qkv_hidden_sizes'"),
        (attention(num_heads=3), "do not divide"),
        (conv(activation="Wobble"), "the activation 'Wobble' is not supported"),
        (conv(activation="Clip"), "Clip needs 2 'activation_params'"),
    ],
)
def test_what_cannot_run_is_named(build, message):
    with pytest.raises(tindra.Error, match=message):
        tindra.InferenceSession(built(build)[0])


def test_a_model_that_onnxruntime_has_optimised_and_saved(tmp_path):
    g = Graph(opset=17)
    x, feed = images(g, 3, 6, 6)
    y = g.op("Flatten", g.op("Relu", g.op("Conv", x, g.floats(4, 3, 3, 3))))
    y = g.op("Tanh", g.op("Gemm", y, g.floats(64, 5) / 30, g.floats(5)))
    g.op("Mul", y, g.op("Sigmoid", y))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(g.model(), options)
    assert {"FusedConv", "FusedGemm", "QuickGelu"} <= {
        node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node
    }
    assert_like_onnxruntime((tmp_path / "saved.onnx").read_bytes(), feed)


def test_optimize_allows_for_float16_behind_a_float32_output(tmp_path):
    g = Graph(opset=17)
    half = g.op("Cast", g.input("x", 16, 64), to=onnx.TensorProto.FLOAT16)
    normed = g.op("ms.SkipSimplifiedLayerNormalization", half, half, np.float16(g.floats(64)))
    g.op("Cast", normed, to=onnx.TensorProto.FLOAT)
    report = tindra.optimize(g.model(), tmp_path / "standard.onnx")
    assert report.comparisons[0].outputs[0].is_rounding and not report.not_compared
    with pytest.raises(tindra.errors.ModelsDifferError):
        tindra.optimize(g.model(), tmp_path / "strict.onnx", tolerance=1e-6)


def test_a_mask_that_is_too_short_is_refused():
    model, feed = built(attention([[1, 1, 1], [1, 1, 0]]))
    with pytest.raises(tindra.Error, match="Expand"):
        tindra.InferenceSession(model).run(None, feed)


def test_optimize_writes_a_fusion_whose_rank_is_unknown(tmp_path):
    g = Graph(opset=17)
    g.op("ms.Gelu", g.op("Squeeze", g.input("x", "batch", 4)))
    tindra.optimize(g.model(), tmp_path / "standard.onnx")
    assert domains(tmp_path / "standard.onnx") == {""}


def test_optimize_keeps_a_gemm_that_its_opset_cannot_say(tmp_path):
    g = Graph(opset=10)
    g.op("ms.FusedGemm", g.input("x", 2, 4), g.floats(4, 4), activation="Relu")
    assert tindra.optimize(g.model(), tmp_path / "kept.onnx").after.operators == {"com.microsoft.FusedGemm": 1}
