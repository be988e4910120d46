"""What onnxruntime's quantiser writes, in each of its forms."""

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import tindra

CNN = """(float[1, 8, 24, 24] x) => (float[1, 10] y) {
  a = Conv <pads = [1, 1, 1, 1]> (x, dense)  b = Relu(a)  c = Conv <pads = [1, 1, 1, 1], group = 8> (b, depthwise)
  d = Add(c, b)  e = Sigmoid(d)  f = Mul(d, e)  g = Concat <axis = 1> (f, b)  h = MaxPool <kernel_shape = [2, 2]> (g)
  i = GlobalAveragePool(h)  j = Flatten(i)  y = Gemm(j, head, bias)
}"""
MODELS = {
    "cnn": (CNN, {"dense": (8, 8, 3, 3), "depthwise": (8, 1, 3, 3), "head": (16, 10), "bias": (10,)}),
    "vector": ("(float[7] x) => (float[5] y) { y = MatMul(x, w) }", {"w": (7, 5)}),
    "lstm": (
        "(float[6, 2, 5] x) => (float[6, 2, 2, 4] y) "
        '{ y = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r) }',
        {"w": (2, 16, 5), "r": (2, 16, 4)},
    ),
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("name", "form"),
    [*((name, form) for name in ("cnn", "vector") for form in ("QDQ", "QOperator", "dynamic")), ("lstm", "dynamic")],
)
def test_agrees_with_onnxruntime_and_verifies(make_model, tmp_path, name, form, per_channel):
    graph, shapes = MODELS[name]
    random = np.random.default_rng(0)
    plain = make_model(graph, **{key: np.float32(random.normal(0, 0.3, shape)) for key, shape in shapes.items()})
    feed = {"x": np.float32(random.normal(size=tindra.InferenceSession(plain).get_inputs()[0].shape))}
    model = tmp_path / "quantized.onnx"
    # With eight-bit weights, onnxruntime's own products saturate on AVX2.
    options = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(plain, model, **options)
    else:
        samples = iter([feed])
        reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
        quantization.quantize_static(
            plain, model, reader, QuantFormat[form], activation_type=QuantType.QUInt8, **options
        )

    (expected,) = onnxruntime.InferenceSession(model).run(None, feed)
    for backend in ("cpu", "reference"):
        (got,) = tindra.InferenceSession(model, tindra.SessionOptions(backend=backend)).run(None, feed)
        # Two quantised steps of the output.
        np.testing.assert_allclose(got, expected, atol=2 * np.ptp([*expected.flat, 0]) / 255)
    assert (result := tindra.verify(model)).verdict != "failed", result
