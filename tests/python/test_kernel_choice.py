"""Forms that must reach a tuned kernel, and keep the reference's answer there."""

import numpy as np
import onnx
import onnx.parser
import pytest

import tindra

RANDOM = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def model_of(opset, graph, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return model.SerializeToString()


def assert_tuned_and_right(model, kernel, tolerance=1e-5, **feed):
    parts = tindra.inspect(model, plan=True, shape={name: value.shape for name, value in feed.items()}).partitions
    assert any(kernel in step.kernel for part in parts if part.backend == "cpu" for step in part.steps)
    expected = tindra.InferenceSession(model, tindra.SessionOptions(backend="reference")).run(None, feed)
    for got, wanted in zip(tindra.InferenceSession(model).run(None, feed), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=tolerance)


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("keys", [1, 3])
def test_attention_with_a_short_mask(opset, keys):
    graph = "(float[1,2,3,4] q, float[1,2,5,4] k, float[1,2,5,4] v) => (float y) { y = Attention(q, k, v, mask) }"
    model = model_of(opset, graph, mask=floats(3, keys))
    assert_tuned_and_right(model, "attention", q=floats(1, 2, 3, 4), k=floats(1, 2, 5, 4), v=floats(1, 2, 5, 4))


def test_attention_refuses_keys_and_values_with_different_heads():
    model = model_of(
        23, "(float[1,2,3,4] q, float[1,a,5,4] k, float[1,b,5,4] v) => (float y) { y = Attention(q, k, v) }"
    )
    with pytest.raises(tindra.errors.Error, match="the keys have 2 heads, and the values 1"):
        tindra.InferenceSession(model).run(
            None, {"q": floats(1, 2, 3, 4), "k": floats(1, 2, 5, 4), "v": floats(1, 1, 5, 4)}
        )


def test_a_layer_norm_whose_rank_is_unknown_at_load():
    graph = "(float[n,1,8] x) => (float y) { s = Squeeze(x) y = LayerNormalization(s, scale) }"
    assert_tuned_and_right(model_of(17, graph, scale=floats(8)), "layer norm", x=floats(3, 1, 8))


def test_a_float16_lstm_that_gives_only_its_last_state():
    graph = '(float16[5,2,3] x) => (float16 y) { "", y = LSTM<hidden_size=4>(x, w, r) }'
    model = model_of(17, graph, w=floats(1, 16, 3, dtype=np.float16), r=floats(1, 16, 4, dtype=np.float16))
    assert_tuned_and_right(model, "lstm", 2e-3, x=floats(5, 2, 3, dtype=np.float16))


def test_transposed_outputs_do_not_pile_up_in_the_arena():
    layers = range(8)
    outputs = ", ".join(f"float[64,256] y{i}" for i in layers)
    nodes = " ".join(f"p{i + 1} = MatMul(p{i}, w) y{i} = Transpose(p{i + 1})" for i in layers)
    model = model_of(17, f"(float[256,64] p0) => ({outputs}) {{ {nodes} }}", w=floats(64, 64) / 8)
    assert_tuned_and_right(model, "matmul", 1e-4, p0=floats(256, 64))
    one_product = 256 * 64 * 4
    assert tindra.inspect(model, plan=True).plan.arena_bytes < 4 * one_product


def test_a_bias_that_is_added_to_the_integer_sums():
    graph = """(float[1, 3, 9] x) => (float y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = ConvInteger(q, w, zero)
        both = Mul(scale, w_scale)
        steps = Div(bias, both)
        whole = Cast <to = 6> (steps)
        biased = Add(sums, whole)
        wide = Cast <to = 1> (biased)
        y = Mul(wide, both)
    }"""
    weights = RANDOM.integers(-99, 99, (4, 3, 2), np.int8)
    model = model_of(17, graph, w=weights, w_scale=np.float32(0.01), bias=floats(1, 4, 1))
    assert_tuned_and_right(model, "integer conv", x=floats(1, 3, 9))
    steps = [step for part in tindra.inspect(model, plan=True).partitions for step in part.steps]
    assert sum(step.output_shape == [1, 4, 8] for step in steps if step.kernel != "copy") == 1


@pytest.mark.parametrize("value", [0.1, 0.7, 3.3])
def test_the_mean_variance_norm_of_a_constant_channel_is_zero(value):
    model = model_of(17, "(float[3, 2, 17, 19] x) => (float y) { y = MeanVarianceNormalization(x) }")
    assert_tuned_and_right(model, "mean variance norm", x=np.full((3, 2, 17, 19), value, np.float32))
