"""tindra.verify on float16 and quantised models: their rounding is no fault, and hides none."""

import numpy as np
import onnx.parser
import pytest
from onnxruntime import quantization

import tindra

PORTS = "(float[32, 64] x) => (float[32, 64] y)"
LAYERS = "{ [first] p = MatMul(x, w)  t = Tanh(p)  [second] y = MatMul(t, v) }"
HALF_LAYERS = """{
    h = Cast <to = 10> (x)  [first] p = MatMul(h, w)  t = Tanh(p)  [second] q = MatMul(t, v)  y = Cast <to = 1> (q)
}"""


def weights(dtype, gain=1.0):
    first, second = np.random.default_rng(0).normal(0, 0.2, (2, 64, 64))
    return {"w": first.astype(dtype), "v": (gain * second).astype(dtype)}


def quantized(plain, form, **options):
    path = plain.with_suffix(".quantized.onnx")
    if form == "dynamic":
        quantization.quantize_dynamic(plain, path)
        return path
    samples = ({"x": x} for x in np.random.default_rng(1).standard_normal((8, 32, 64), np.float32))
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
    kind = quantization.QuantType.QUInt8
    quantization.quantize_static(plain, path, reader, quantization.QuantFormat[form], activation_type=kind, **options)
    return path


def test_a_float16_conversion_is_judged_as_float16(make_model):
    plain = make_model(PORTS + LAYERS, **weights("f4"))
    sound, faulty = (make_model(PORTS + HALF_LAYERS, **weights("f2", gain)) for gain in (1, 1.02))
    assert tindra.verify(sound) and tindra.verify(sound, against=plain) and tindra.verify(plain, against=sound)
    for original in plain, sound:
        result = tindra.verify(faulty, against=original)
        assert result.verdict == "failed" and "second" in result.first_divergence.nodes


def test_float32_beside_float16_is_still_judged_as_float32(make_model):
    graph = "(float[32, 64] x) => (float[32, 64] y, float16[32, 64] h) { y = MatMul(x, v)  h = Cast <to = 10> (x) }"
    sound, faulty = (make_model(graph, **weights("f4", gain)) for gain in (1, 1.0005))
    assert tindra.verify(faulty, against=sound).verdict == "failed"


@pytest.mark.parametrize("inside", ["Mul(s, k)", "Div(s, s)"])
def test_an_overflow_of_float16_is_named_and_blames_no_kernel(make_model, inside):
    graph = f"(float16[4, 64] x) => (float16[4, 64] y) {{ [wide] s = MatMul(x, w)  m = {inside}  y = Add(m, x) }}"
    rng = np.random.default_rng(0)
    model = make_model(graph, w=rng.normal(0, 30, (64, 64)).astype("f2"), k=np.float16(0.01))
    with pytest.warns(UserWarning, match="overflows on runtimes that compute in true float16.*wide"):
        result = tindra.verify(model, inputs={"x": rng.normal(0, 200, (4, 64)).astype("f2")})
    assert result.passed and result.first_divergence is None


def test_underflow_in_a_deep_chain_is_no_fault(make_model):
    down = "\n".join(f"a{i + 1} = MatMul(a{i}, small)" for i in range(6))
    up = "\n".join(f"a{i + 1} = MatMul(a{i}, large)" for i in range(6, 12))
    w = np.random.default_rng(0).normal(0, 1 / 8, (64, 64))
    for last, body in (6, down), (12, f"{down}\n{up}"):
        graph = f"(float16[4, 64] a0) => (float16[4, 64] a{last}) {{ {body} }}"
        result = tindra.verify(make_model(graph, small=np.float16(w / 16), large=np.float16(w * 16)))
        assert result.passed and not result.warnings, result


@pytest.mark.parametrize("small", ["scale", "weights"])
def test_constants_that_float16_holds_coarsely_are_no_fault(make_model, small):
    def model(kind, dtype, gain=1):
        graph = f"""({kind}[32, 64] x) => ({kind}[32, 64] y) {{
            p = MatMul(x, w)  t = Tanh(p)  s = Mul(t, k)  q = MatMul(s, v)  y = Add(x, q)
        }}"""
        tiny = gain * 1e-6
        return make_model(
            graph, k=dtype(tiny if small == "scale" else 1), **weights(dtype, 1 if small == "scale" else tiny)
        )

    inputs = {"x": np.float16(np.random.default_rng(1).normal(size=(32, 64)))}
    result = tindra.verify(model("float16", np.float16), against=model("float", np.float32), inputs=inputs)
    assert result.passed, result
    assert not tindra.verify(model("float16", np.float16, 1e4), against=model("float", np.float32), inputs=inputs)


def test_a_pruned_channel_excuses_nothing(make_model):
    """onnxruntime gives a channel of zeros the scale 1, which is hundreds of times the others'."""
    sound = weights("f4")
    sound["w"][:, :4] = 0
    swapped = sound | {"v": sound["v"][:, [1, 0, *range(2, 64)]]}
    plain, faulty = (make_model(PORTS + LAYERS, **each) for each in (sound, swapped))
    assert tindra.verify(quantized(plain, "QDQ", per_channel=True), against=plain)
    assert tindra.verify(quantized(faulty, "QDQ", per_channel=True), against=plain).verdict == "failed"


def test_one_quantised_step_is_rounding(make_model):
    graph = """(float[1024, 384] x) => (float[1024, 384] y)
        <uint8 zero = {128}, float a = {0.065}, float c = {0.045}> {
        xq = QuantizeLinear(x, a, zero)  xd = DequantizeLinear(xq, a, zero)  wd = DequantizeLinear(w, b)
        p = MatMul(xd, wd)  pq = QuantizeLinear(p, c, zero)  y = DequantizeLinear(pq, c, zero)
    }"""
    rng = np.random.default_rng(0)
    model = make_model(graph, w=rng.integers(-90, 90, (384, 384), "i1"), b=np.float32(rng.uniform(9e-4, 1e-3, 384)))
    errors = []
    for _ in range(12):
        x = rng.normal(0, 0.6, (1024, 384)).astype("f4")
        x[:, 5] += 9
        result = tindra.verify(model, inputs={"x": x})
        assert result.passed, result
        errors.append(result.outputs[0].max_absolute.error)
    assert max(errors) == pytest.approx(0.045, rel=1e-3), "no value was moved by a step, so this proved nothing"


def test_dynamic_quantisation_raises_no_alarm(make_model):
    layer = """q{i}, s{i}, z{i} = DynamicQuantizeLinear(a{i})  m{i} = MatMulInteger(q{i}, w, z{i})
               c{i} = Cast <to = 1> (m{i})  k{i} = Mul(s{i}, step)  p{i} = Mul(c{i}, k{i})  a{next} = Tanh(p{i})"""
    body = "\n".join(layer.format(i=i, next=i + 1) for i in range(6))
    w = np.random.default_rng(0).integers(-127, 128, (256, 256), np.int8)
    model = make_model(f"(float[512, 256] a0) => (float[512, 256] a6) {{ {body} }}", w=w, step=np.float32(0.001))
    result = tindra.verify(model)
    assert result.passed, result
    assert result.outputs[0].relative_l2 > 2e-5, "no quantised value was moved by a step, so this proved nothing"


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_model_is_judged_by_its_steps(make_model, form):
    plain = make_model(PORTS + LAYERS, **weights("f4"))
    sound = quantized(plain, form)
    assert (result := tindra.verify(sound, against=plain)), result
    assert tindra.verify(plain, against=sound)
    assert not tindra.verify(sound, against=plain, rtol=1e-4, atol=1e-4)

    wrong_scale = quantized(make_model(PORTS + LAYERS, **weights("f4", 1.05)), form)
    swapped = weights("f4")
    swapped["v"][:, [0, 1]] = swapped["v"][:, [1, 0]]
    for faulty in wrong_scale, quantized(make_model(PORTS + LAYERS, **swapped), form):
        for original in plain, sound:
            assert (result := tindra.verify(faulty, against=original)).verdict == "failed", result


def test_a_range_that_clips_fails_and_is_located(make_model):
    plain = make_model(PORTS + "{ a = Tanh(x)  y = Softmax(a) }")
    body = """{
        t = Tanh(x)  [round] q = QuantizeLinear(t, step, zero)  a = DequantizeLinear(q, step, zero)  y = Softmax(a)
    }"""
    sound, narrow = (make_model(PORTS + body, step=np.float32(top / 127), zero=np.int8(0)) for top in (1, 0.7))
    assert tindra.verify(sound, against=plain)
    result = tindra.verify(narrow, against=plain)
    assert result.verdict == "failed" and "round" in result.first_divergence.nodes


def test_stored_outputs_that_are_a_step_off_pass(make_model):
    graph = "(float[32, 64] x) => (uint8[32, 64] y) { p = MatMul(x, w)  y = QuantizeLinear(p, step, zero) }"
    model = make_model(graph, w=weights("f4")["w"], step=np.float32(0.06), zero=np.uint8(128))
    inputs = {"x": np.random.default_rng(2).standard_normal((32, 64), np.float32)}
    (right,) = tindra.InferenceSession(model).run(None, inputs)
    for steps, verdict in (1, "passed"), (9, "failed"):
        stored = right.copy()
        stored[3, :5] += steps
        assert tindra.verify(model, inputs=inputs, expect=stored).verdict == verdict


def test_a_size_that_rounding_decides_is_no_fault() -> None:
    """In float32 the sum rounds up to the threshold, and in float64 it stays below."""
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 17]> g (float[4] x) => (float[?] y) {
            near = Constant <value_float = 0.99999994> ()
            total = Add(x, near)
            whole = Floor(total)
            sum = ReduceSum <keepdims = 0> (whole)
            count = Cast <to = 7> (sum)
            zero = Constant <value_int = 0> ()
            one = Constant <value_int = 1> ()
            places = Range(zero, count, one)
            wide = Cast <to = 1> (places)
            y = Sin(wide)
        }"""
    ).SerializeToString()
    feed = {"x": np.float32([4, 5, 6, 7])}
    result = tindra.verify(model, inputs=feed)
    assert result.verdict == "inconclusive"
    assert "another shape" in str(result) and "Every step is within rounding" in str(result)
    assert tindra.verify(model, inputs=feed, atol=1e-3).verdict == "failed"
