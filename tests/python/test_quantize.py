"""tindra.quantize: the forms that it writes, and how it keeps a budget."""

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import pytest
from quantizable import (
    as_onnxruntime_runs_it,
    encoder,
    errors,
    forms,
    images,
    network,
    normal,
    operators,
    quantize,
    tokens,
)

import tindra
from tindra.errors import InvalidArgumentError, ModelsDifferError, UnsupportedError

PRODUCT = "(float[n, 64] x) => (float[n, 64] y) { [product] y = MatMul(x, w) }"
WITHOUT_DATA = "budget is checked on made-up inputs"


def constants(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("opset", [11, 20])
def test_a_network_stays_in_bytes_from_end_to_end(make_model, opset):
    model = network(make_model, opset)
    result, report = quantize(model, data=images(0))
    assert report.forms == {"static int8": 7} and report.default_budget and report.budget.min_cosine == 0.99
    assert max(errors(result, model, images(2))) < 0.02
    fused = as_onnxruntime_runs_it(result)
    float_pools = int(opset < 12)  # MaxPool takes bytes from that opset on.
    assert (fused.count("QuantizeLinear"), fused.count("DequantizeLinear")) == (1 + float_pools, float_pools)
    assert fused.count("QLinearConv") == 6 and {"QLinearAdd", "QLinearConcat", "QGemm"} <= set(fused)
    assert tindra.verify(result, against=model, inputs=images(2), max_error=0.02)


def test_the_reported_accuracy_is_that_of_the_written_file_on_the_odd_samples(make_model):
    model, data = network(make_model), images(0)
    result, report = quantize(model, data=data)
    assert report.samples == {"calibration": 16, "check": 16, "made_up": False}
    assert (report.before.bytes, report.after.bytes) == (model.stat().st_size, result.stat().st_size)
    (output,) = report.outputs
    assert output.relative_l2 == pytest.approx(errors(result, model, {"image": data["image"][1::2]})[0], rel=0.02)
    assert output.assured.relative_l2 > output.relative_l2 and output.assured.cosine < output.cosine

    data["image"][1::2] *= 0.5
    other, _ = quantize(network(make_model), data=data)
    assert other.read_bytes() == result.read_bytes(), "calibration has seen the samples of the check"


@pytest.mark.parametrize("channels", [3, 6, 8])
def test_no_pair_of_weights_can_saturate(make_model, channels):
    """Weights of one sign on inputs at the top of their range are the worst case for vpmaddubsw."""
    graph = f"""(float[n, {channels}, 5, 5] x) => (float[n, 64] y) {{
        c = Conv(x, w)  f = Flatten(c)  y = MatMul(f, v)
    }}"""
    random = np.random.default_rng(0)
    weights = {"w": random.uniform(0.9, 1, (16, channels, 3, 3)), "v": random.uniform(0.9, 1, (144, 64))}
    model = make_model(graph, **{name: np.float32(value) for name, value in weights.items()})
    data = {"x": np.float32(random.uniform(0.9, 1, (32, channels, 5, 5)))}
    result, _ = quantize(model, data=data)
    stored = constants(result)
    by_depth = [stored["w_codes"].transpose(2, 3, 1, 0).reshape(-1, 16), stored["v_codes"]]
    for codes in by_depth:
        pairs = np.int32(codes[:-1:2]) + codes[1::2]
        assert 120 < np.abs(pairs).max() <= 128
    assert max(errors(result, model, data)) < 0.005


def test_weights_use_the_eighth_bit_where_it_is_safe(make_model):
    result, _ = quantize(make_model(PRODUCT, w=normal(0, 64, 64)), data={"x": normal(1, 512, 64)})
    codes = np.int32(constants(result)["w_codes"])
    assert np.abs(codes).max() > 120 and np.abs(codes[::2] + codes[1::2]).max() <= 128


def test_a_channel_with_a_bias_and_hardly_any_weights_keeps_its_bias(make_model):
    stem = normal(0, 16, 3, 3, 3, scale=0.2)
    stem[0] *= 1e-9
    stem[1] = 0
    model = network(make_model, w_stem=stem, b_stem=np.full(16, 2, np.float32))
    result, report = quantize(model, data=images(0))
    assert report.forms == {"static int8": 7} and max(errors(result, model, images(2))) < 0.02


def test_a_rare_outlier_is_clipped(make_model):
    data = normal(1, 32, 16, 4096)
    data[0, :, 0] = 8
    model = make_model("(float[n, 16, t] x) => (float[n, 8, t] y) { y = Conv(x, w) }", w=normal(0, 8, 16, 1))
    result, _ = quantize(model, data={"x": data})
    stored = constants(result)
    assert 4 < (255 - int(stored["x_zero"])) * stored["x_scale"] < 7.9


def test_biases_make_up_for_what_rounding_shifts(make_model):
    """Beside one large weight the others all round to 0, and only the bias can bring back their share."""
    weights = np.full((4, 256, 1, 1), 0.003, np.float32)
    weights[:, 0] = 1
    model = make_model("(float[n, 256, 4, 4] x) => (float[n, 4, 4, 4] y) { y = Conv(x, w) }", w=weights)
    data = {"x": 1 + normal(0, 32, 256, 4, 4, scale=0.05)}
    result, report = quantize(model, data=data)
    assert report.forms == {"static int8": 1} and not constants(result)["w_codes"][:, 1:].any()
    assert max(errors(result, model, data)) < 0.01


def test_an_outlying_channel_is_smoothed_away(make_model):
    plain, outlying = encoder(make_model), encoder(make_model, outlier=60)
    results = [quantize(model, data=tokens(0)) for model in (plain, outlying)]
    assert ["x_smoothing" in constants(result) for result, _ in results] == [False, True]
    assert forms(results[1][1]) == {"embed": "8-bit weights"} | dict.fromkeys(["up", "down", "out"], "static int8")
    assert max(errors(results[1][0], outlying, tokens(1))) < 1.25 * max(errors(results[0][0], plain, tokens(1)))
    assert "MatMul" not in as_onnxruntime_runs_it(results[1][0])


@pytest.mark.parametrize("sizes", ["4, 8", "n, 8", "n, t"])
def test_onnxruntime_multiplies_bytes_whichever_sizes_are_fixed(make_model, sizes):
    graph = f"(float[{sizes}, 64] x) => (float[{sizes}, 64] y) {{ p = MatMul(x, w)  y = Add(p, b) }}"
    model, data = make_model(graph, w=normal(0, 64, 64), b=normal(1, 64)), normal(2, 128, 8, 64)
    result, _ = quantize(model, data={"x": data})
    assert "MatMulIntegerToFloat" in as_onnxruntime_runs_it(result)
    assert max(errors(result, model, {"x": data[:4]})) < 0.02


def test_without_data_products_are_dynamic_and_convolutions_keep_float_activations(make_model):
    model = encoder(make_model)
    with pytest.warns(UserWarning, match=WITHOUT_DATA):
        result, report = quantize(model)
    assert report.forms == {"8-bit weights": 1, "dynamic int8": 3} and report.samples.made_up
    assert max(errors(result, model, tokens(1))) < 0.025
    assert as_onnxruntime_runs_it(result).count("DynamicQuantizeMatMul") == 3

    model = network(make_model)
    with pytest.warns(UserWarning, match=WITHOUT_DATA):
        result, report = quantize(model)
    assert report.forms == {"8-bit weights": 6, "dynamic int8": 1} and "need int8 with data" in report.notes[-1]
    assert max(errors(result, model, images(2))) < 0.02


def test_four_bit_rounding_makes_up_for_its_own_errors(make_model):
    model = make_model(PRODUCT, w=normal(0, 64, 64))
    correlated = normal(1, 2048, 6) @ normal(2, 6, 64) + normal(3, 2048, 64, scale=0.1)
    result, report = quantize(model, to="int4", data={"x": correlated[:1024]})
    informed = errors(result, model, {"x": correlated[1024:]})
    assert report.forms == {"4-bit weights": 1} and "MatMulNBits" in operators(result)
    with pytest.warns(UserWarning, match=WITHOUT_DATA):
        result, _ = quantize(model, to="int4")
    blind = errors(result, model, {"x": correlated[1024:]})
    assert max(blind) < 0.1 and max(informed) < 0.5 * min(blind)


@pytest.mark.parametrize(("to", "ratio", "error"), [("int4", 6.5, 0.13), ("int8", 3.7, 0.015), ("float16", 1.95, 1e-3)])
def test_a_table_that_a_product_shares_is_stored_once(make_model, to, ratio, error):
    graph = """(int64[n, t] ids) => (float[n, t, 1000] logits) {
        e = Gather(table, ids)  h = Tanh(e)  w = Transpose(table)  logits = MatMul(h, w)
    }"""
    model = make_model(graph, table=normal(0, 1000, 64))
    result, report = quantize(model, to=to, data=tokens(0))
    assert len(report.layers) == 1 and report.before.bytes / report.after.bytes > ratio
    assert max(errors(result, model, tokens(1))) < error


@pytest.mark.parametrize("to", ["int8", "int4", "float16"])
def test_odd_sizes_and_shared_weights(make_model, to):
    graph = """(int64[n] ids) => (float[n, 50] y) {
        e = Gather(table, ids)  a = MatMul(e, w)  t = Tanh(a)  b = MatMul(t, w)  y = Gemm(b, v, row)
    }"""
    weights = {"table": normal(0, 40, 37), "w": normal(1, 37, 37, scale=0.2), "v": normal(2, 37, 50)}
    model, data = make_model(graph, row=normal(3, 1, 50), **weights), {"ids": np.arange(400) // 2 % 40}
    result, report = quantize(model, to=to, data=data, max_error=0.25)
    assert len(report.layers) == 3 and all(layer.form == layer.smallest_form for layer in report.layers)
    assert max(errors(result, model, data)) < {"int8": 0.03, "int4": 0.2, "float16": 0.002}[to]


def test_only_the_layer_that_does_the_damage_is_kept(make_model):
    """The inputs of one product are small beside an offset that its weights cancel, which no 8-bit grid can hold."""
    graph = """(float[n, 64] x) => (float[n, 64] y) {
        [first] a = MatMul(x, w)  t = Tanh(a)  o = Add(t, offset)  [frail] b = MatMul(o, balanced)
        u = Tanh(b)  [last] y = MatMul(u, v)
    }"""
    half = normal(2, 32, 64, scale=1 / 8)
    balanced = np.concatenate([half + normal(4, 32, 1, scale=1e-4), -half])
    weights = {"w": normal(0, 64, 64, scale=1 / 8), "v": normal(1, 64, 64), "balanced": balanced}
    model = make_model(graph, offset=np.float32(200), **weights)
    result, report = quantize(model, data={"x": normal(3, 512, 64)}, max_error=0.03)
    assert report.layers[0].name == "frail" and report.layers[0].error > 10 * report.layers[1].error
    assert forms(report) == {"frail": "float32", "first": "static int8", "last": "static int8"}
    assert max(errors(result, model, {"x": normal(5, 256, 64)})) < 0.03


def test_a_tighter_budget_keeps_more_and_holds_in_both_engines(make_model):
    model, static = network(make_model), []
    loosest = quantize(model, data=images(0, 64))[1].outputs[0].relative_l2
    for share in 1.5, 0.8, 0.5, 0.15:
        result, report = quantize(model, data=images(0, 64), max_error=share * loosest)
        assert max(errors(result, model, images(0, 64))) <= share * loosest
        static.append(report.forms.get("static int8", 0))
    assert static[0] == 7 and static[-1] < static[1] < 7 and "float32" in report.forms


def test_onnxruntime_does_not_round_a_layer_that_was_kept(make_model):
    last = normal(5, 32, 32, 1, 1, scale=0.2)
    last[0, 0] = np.nan  # No form but float32 holds it.
    graph = """(float[n, 32, 4, 4] x) => (float[n, 32, 4, 4] y) <int64[1] one = {1}, int64[1] end = {32}> {
        a = Conv(x, w)  [kept] b = Conv(a, last)  c = Slice(b, one, end, one)  y = Conv(c, v)
    }"""
    weights = {"w": normal(0, 32, 32, 1, 1), "v": normal(1, 32, 31, 1, 1), "last": last}
    model, data = make_model(graph, **weights), {"x": normal(2, 32, 32, 4, 4)}
    result, report = quantize(model, data=data)
    assert report.forms == {"static int8": 2} and "Conv nodes cannot become int8" in report.notes[-1]
    assert as_onnxruntime_runs_it(result).count("QLinearConv") == 1
    assert max(errors(result, model, data)) < 0.03


def test_a_top1_budget_counts_rows_and_says_when_they_are_too_few(make_model):
    model = network(make_model)
    with pytest.warns(UserWarning, match="16 rows, which are too few to show a top-1 agreement of 99%"):
        _, report = quantize(model, data=images(0), min_top1=0.99)
    assert report.outputs[0].top1 == 1
    with pytest.raises(InvalidArgumentError, match="top-1 agreement means nothing"):
        quantize(encoder(make_model), data=tokens(0), min_top1=0.9)


def test_labels_are_held_to_their_agreement(make_model):
    graph = "(float[n, 64] x) => (int64[n] label) { s = MatMul(x, w)  label = ArgMax <axis = 1, keepdims = 0> (s) }"
    model, data = make_model(graph, w=np.eye(64, dtype=np.float32)), np.eye(64, dtype=np.float32).repeat(16, 0)
    _, report = quantize(model, data={"x": data})
    assert report.budget.min_top1 == 0.99 and report.outputs[0].top1 == 1 and report.outputs[0].cosine is None
    with pytest.raises(InvalidArgumentError, match="no output holds real numbers"):
        quantize(model, data={"x": data}, min_cosine=0.9)


def test_float16_leaves_what_would_overflow_in_float32(make_model):
    graph = """(float[n, 64] x) => (float[n, 64] y) <float tiny = {1e-12}, int64[1] axes = {1}> {
        [first] a = MatMul(x, w)  [square] s = Mul(a, a)  [mean] m = ReduceMean(s, axes)  e = Add(m, tiny)  r = Sqrt(e)
        d = Div(a, r)  t = Tanh(d)  [second] y = MatMul(t, v)
    }"""
    model, data = make_model(graph, w=normal(0, 64, 64, scale=60), v=normal(1, 64, 64)), {"x": normal(2, 32, 64)}
    result, report = quantize(model, to="float16", data=data)
    assert report.forms == {"float16": 2} and {"square", "mean"} < {each.node for each in report.overflows}
    assert "lest it overflow" in str(report) and max(each.largest for each in report.overflows) > 65504
    assert max(errors(result, model, data)) < 2e-3
    in_true_float16 = onnx.reference.ReferenceEvaluator(str(result)).run(None, data, intermediate=True)
    assert (in_true_float16["a"].dtype, in_true_float16["s"].dtype, in_true_float16["t"].dtype) == ("f2", "f4", "f2")
    np.testing.assert_allclose(in_true_float16["y"], tindra.InferenceSession(model).run(None, data)[0], atol=0.05)
    assert not tindra.verify(result, against=model, inputs=data).warnings


def test_float16_of_a_network_keeps_its_ports(make_model):
    model = network(make_model)
    result, report = quantize(model, to="float16", data=images(0))
    assert operators(result).count("Cast") == 2 and not report.overflows
    assert onnx.load(result).graph.input == onnx.load(model).graph.input
    assert max(errors(result, model, images(2))) < 2e-3


def test_a_budget_that_cannot_be_met_writes_nothing(make_model, tmp_path):
    model = network(make_model)
    before = model.read_bytes()
    with pytest.raises(ModelsDifferError, match="Nothing was written: with any gain in size, output 'logits'"):
        tindra.quantize(model, model, data=images(0), max_error=1e-7, report=tmp_path / "why.html")
    assert model.read_bytes() == before and "Nothing was written" in (tmp_path / "why.html").read_text()


def test_weights_that_are_inputs_with_a_default_are_quantised(make_model):
    model = make_model(PRODUCT.replace(" x)", " x, float[64, 64] w)"), w=normal(0, 64, 64))
    result, report = quantize(model, data={"x": normal(1, 256, 64)})
    assert report.forms == {"static int8": 1} and "become constants" in report.notes[0]
    assert [port.name for port in onnxruntime.InferenceSession(result).get_inputs()] == ["x"]


def test_models_that_cannot_be_quantised_say_why(make_model):
    data = {"x": normal(1, 32, 64)}
    done, _ = quantize(make_model(PRODUCT, w=normal(0, 64, 64)), data=data)
    noisy = PRODUCT.replace("y = MatMul(x, w)", "p = MatMul(x, w)  r = RandomNormalLike(p)  y = Add(p, r)")
    for model, cause in [
        (done, "quantised already"),
        (make_model("(float[n, 64] x) => (float[n, 64] y) { y = Relu(x) }"), "nothing to quantise"),
        (make_model(noisy, w=normal(0, 64, 64)), "depends on random numbers"),
        (make_model(PRODUCT, opset=6, w=normal(0, 64, 64)), "needs 7 or newer"),
    ]:
        with pytest.raises(UnsupportedError, match=cause):
            quantize(model, data=data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "int3"}, "Choose from int8, int4, float16"),
        ({"min_cosine": 99.5}, "from 0 to 1"),
        ({"min_top1": float("nan")}, "from 0 to 1"),
        ({"max_error": -1}, "0 or more"),
        ({"max_error": "small"}, "must be a number"),
        ({"time_limit": -1}, "0 or more"),
        ({"data": []}, "is empty"),
        ({"data": np.zeros((4, 64))}, "is ndarray"),
    ],
)
def test_wrong_options_are_refused(make_model, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        quantize(make_model(PRODUCT, w=normal(0, 64, 64)), **options)


def test_progress_is_told_and_can_stop_the_work(make_model):
    model, phases = network(make_model), []
    quantize(model, data=images(0), progress=lambda phase, done: phases.append((phase, done)))
    assert {"calibrating", "ranking layers", "checking the result"} < {phase for phase, _ in phases}
    assert all(0 <= done <= 1 for _, done in phases)
    other = network(make_model)
    with pytest.raises(ZeroDivisionError):
        quantize(other, data=images(0), progress=lambda _, done: 1 / done)
    assert not other.with_suffix(".small.onnx").exists()


def test_uneven_channels_between_convolutions_cost_nothing(make_model):
    graph = """(float[n, 16, 8, 8] x) => (float[n, 16, 6, 6] y) {
        [first] a = Conv(x, w, b)  r = Relu(a)  [second] y = Conv(r, v, b)
    }"""
    data, found = {"x": normal(3, 32, 16, 8, 8)}, []
    for outlier in 1, 100:
        w, v = normal(0, 16, 16, 1, 1), normal(1, 16, 16, 3, 3)
        w[3] *= outlier
        v[:, 3] /= outlier
        model = make_model(graph, w=w, v=v, b=normal(2, 16))
        result, report = quantize(model, data=data)
        assert report.forms == {"static int8": 2} and "Mul" not in operators(result)
        found.append(max(errors(result, model, data)))
    assert found[1] < 1.5 * found[0] < 0.03
    assert max(layer.error for layer in tindra.verify(result, against=model, inputs=data).layers) < 0.03


def test_the_result_may_replace_the_original(make_model):
    model, twin = encoder(make_model), encoder(make_model)
    report = tindra.quantize(model, model, data=tokens(0), time_limit=0)
    assert report.before.bytes == twin.stat().st_size > 3 * model.stat().st_size
    assert max(errors(model, twin, tokens(1))) < 0.03


def between_convolutions(make_model, nodes, outputs="float[1, 64, h, w] y", opset=19):
    graph = f"(float[1, 16, 8, 8] x) => ({outputs}) {{ a = Conv(x, first) {nodes} y = Conv(c, second) }}"
    return make_model(graph, opset=opset, first=normal(0, 16, 16, 1, 1), second=normal(1, 64, 16, 1, 1))


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("c = Relu(a)", 9),
        ("c = AveragePool <kernel_shape = [2, 2], dilations = [1, 1]> (a)", 19),
        ("c = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (a)", 17),
    ],
)
def test_what_onnxruntime_cannot_fuse_rightly_is_kept_from_it(make_model, nodes, opset):
    model = between_convolutions(make_model, nodes, opset=opset)
    result, _ = quantize(model, data={"x": normal(2, 32, 16, 8, 8)}, max_error=0.03)
    assert max(errors(result, model, {"x": normal(3, 1, 16, 8, 8)})) < 0.03


def test_onnxruntime_does_not_round_an_output_that_a_layer_reads_too(make_model):
    outputs = "float[1, 16, 8, 8] a, float[1, 64, 8, 8] y"
    model = between_convolutions(make_model, "c = Transpose <perm = [0, 1, 3, 2]> (a)", outputs)
    result, _ = quantize(model, data={"x": normal(2, 32, 16, 8, 8)})
    ours, theirs = errors(result, model, {"x": normal(3, 1, 16, 8, 8)})
    assert theirs == pytest.approx(ours, rel=0.02)


def test_float16_stops_before_a_value_of_unknown_rank(make_model):
    graph = "(float[n, 1, 64] x) => (float[64] y) { a = MatMul(x, w) b = Squeeze(a) y = MatMul(b, v) }"
    model = make_model(graph, w=normal(0, 64, 64), v=normal(1, 64, 64))
    result, report = quantize(model, to="float16", data={"x": normal(2, 32, 1, 64)})
    assert report.forms["float16"] == 1
    assert max(errors(result, model, {"x": normal(3, 1, 1, 64)})) < 2e-3


def test_an_output_that_cannot_be_measured_is_refused(make_model):
    graph = "(float[n, 64] x) => (float[n, 64] y, seq(float[n, 64]) s) { y = MatMul(x, w) s = SequenceConstruct(y) }"
    with pytest.raises(UnsupportedError, match="output 's' is not a tensor"):
        quantize(make_model(graph, w=normal(0, 64, 64)), data={"x": normal(1, 32, 64)})
