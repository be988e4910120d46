"""Combinations of attributes that ONNX's own suite leaves out, with onnxruntime as the oracle."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

import tindra.backend

RNG = np.random.default_rng(1)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def every(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def show(value):
    return "-".join(str(item).replace(" ", "") for item in value.values()) if isinstance(value, dict) else None


def assert_agrees(operator, inputs, *, outputs=1, opset=21, atol=1e-4, **attributes):
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    node = onnx.helper.make_node(operator, names, [f"y{i}" for i in range(outputs)], **attributes)
    ports = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feed.items()
    ]
    graph = onnx.helper.make_graph([node], "g", ports, list(map(onnx.helper.make_empty_tensor_value_info, node.output)))
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    for backend in ("reference", "cpu"):
        actual = tindra.backend.run_model(model, feed, options=tindra.SessionOptions(backend=backend))
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=atol, strict=True, err_msg=backend)


PADDINGS = [{"pads": [2, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "VALID"}]
WINDOWS = [padding | strides for padding in PADDINGS for strides in every(strides=[[1, 1], [3, 2]])]
DILATED = {"pads": [1, 2, 2, 0], "dilations": [2, 3], "strides": [2, 1]}


@pytest.mark.parametrize("window", [*WINDOWS, DILATED], ids=show)
def test_grouped_convolutions(window):
    x = normal(2, 4, 19, 18)
    assert_agrees("Conv", [x, normal(6, 2, 3, 2), normal(6)], group=2, **window)
    assert_agrees("ConvTranspose", [x, normal(4, 3, 3, 2), normal(6)], group=2, **window)


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("window", [*WINDOWS[:6], DILATED | {"pads": [1, 1, 2, 0]}], ids=show)
def test_pools(window, ceil_mode):
    x, attributes = normal(2, 3, 8, 9), window | {"kernel_shape": [3, 2], "ceil_mode": ceil_mode}
    assert_agrees("LpPool", [x], p=3, **attributes)
    for flag in (0, 1):
        assert_agrees("MaxPool", [x], outputs=2, storage_order=flag, **attributes)
        assert_agrees("AveragePool", [x], count_include_pad=flag, **attributes)


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *every(mode=["nearest"], nearest_mode=["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    *every(mode=["linear", "cubic"], antialias=[0, 1]),
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("attributes", FILTERS, ids=show)
def test_resize(attributes, mapping):
    x, attributes = normal(2, 2, 8, 6), attributes | {"coordinate_transformation_mode": mapping}
    assert_agrees("Resize", [x, None, np.float32([1, 1, 0.5, 2])], **attributes)
    assert_agrees("Resize", [x, None, None, np.int64([2, 2, 16, 3])], **attributes)


@pytest.mark.parametrize("scales", [[0.5, 0.5], [1.5, 0.7], [0.3, 2.5]], ids=str)
@pytest.mark.parametrize("attributes", FILTERS[2:], ids=show)
def test_corners_meet_when_a_scaled_size_is_a_fraction(attributes, scales):
    inputs = [normal(2, 2, 7, 9), None, np.float32([1, 1, *scales])]
    assert_agrees("Resize", inputs, coordinate_transformation_mode="align_corners", **attributes)


def test_a_crop_is_filled_when_a_scaled_size_is_a_fraction():
    inputs = [normal(1, 2, 7, 9), np.float32([0, 0, 0.1, 0.2, 1, 1, 0.8, 0.9]), np.float32([1, 1, 0.5, 1.5])]
    assert_agrees("Resize", inputs, mode="linear", coordinate_transformation_mode="tf_crop_and_resize")


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_the_same_size_copies(mode, mapping):
    inputs = [normal(1, 2, 7, 9), None, np.float32([1, 1, 1.13, 1.1])]
    assert_agrees("Resize", inputs, mode=mode, coordinate_transformation_mode=mapping, atol=0)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(mode):
    x = normal(1, 2, 10, 5)
    assert_agrees("Resize", [x, np.float32([1, 1, 0.7, 2.6])], opset=10, mode=mode)
    assert_agrees("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 1.5, 3.0])


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"clip": 0.8}),
        ("GRU", {"linear_before_reset": 1, "activations": ["Sigmoid", "Softsign"]}),
        ("LSTM", {"clip": 0.8}),
        ("LSTM", {"input_forget": 1}),
    ],
    ids=show,
)
def test_recurrent_layers(operator, attributes, direction):
    ways, rows = 2 if direction == "bidirectional" else 1, 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    attributes = {name: value * ways if isinstance(value, list) else value for name, value in attributes.items()}
    weights = [normal(ways, rows, 2), normal(ways, rows, 4), normal(ways, 2 * rows)]
    inputs = [normal(5, 3, 2), *weights, np.int32([5, 2, 3]), normal(ways, 3, 4)]
    if operator == "LSTM":
        inputs += [normal(ways, 3, 4), normal(ways, 12)]
    outputs = 3 if operator == "LSTM" else 2
    assert_agrees(operator, inputs, outputs=outputs, direction=direction, hidden_size=4, **attributes)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("iij,k->ki", [(3, 3, 2), (4,)]),
        ("ba", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    assert_agrees("Einsum", [normal(*shape) for shape in shapes], equation=equation)


@pytest.mark.parametrize(
    "attributes",
    every(mode=["linear", "nearest", "cubic"], padding_mode=["zeros", "border", "reflection"], align_corners=[0, 1]),
    ids=show,
)
def test_grid_sample(attributes):
    assert_agrees("GridSample", [normal(2, 3, 5, 4), 2 * normal(2, 4, 6, 2)], **attributes)


def test_regions():
    x, boxes = normal(2, 3, 9, 8), np.float32([[0, 1, 9.4, 13], [-5, 3, 30, 11], [4, 4, 4.2, 4]])
    for attributes in every(coordinate_transformation_mode=["half_pixel", "output_half_pixel"], sampling_ratio=[0, 2]):
        sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        assert_agrees("RoiAlign", [x, boxes, np.int64([1, 0, 1])], **sizes, **attributes)
    regions = np.hstack([np.float32([[1], [0], [1]]), boxes])
    assert_agrees("MaxRoiPool", [x, regions], pooled_shape=[2, 3], spatial_scale=0.5)


def test_non_max_suppression():
    inputs = [normal(2, 40, 4), normal(2, 3, 40), np.int64([7]), np.float32([0.2]), np.float32([-0.5])]
    assert_agrees("NonMaxSuppression", inputs)
    tied = RNG.integers(0, 9, (2, 20, 900)).astype(np.float32)
    assert_agrees("NonMaxSuppression", [normal(2, 900, 4), tied, np.int64([30]), np.float32([0.4])])


@pytest.mark.parametrize("attributes", every(axis=[0, 1], largest=[0, 1]), ids=show)
@pytest.mark.parametrize("k", [1, 7, 300])
def test_top_k_of_integers_with_ties(k, attributes):
    x = RNG.integers(-50, 50, (300, 400))
    for values in x, np.sort(x, attributes["axis"]):
        assert_agrees("TopK", [values, np.int64([k])], outputs=2, **attributes)


def test_references_on_inputs_that_threads_share():
    x = normal(3, 50, 7, 101)
    assert_agrees("Mod", [x, 1 + np.abs(normal(50, 1, 101))], fmod=1)
    assert_agrees("Sinh", [x])
    assert_agrees("Hardmax", [np.round(x)], axis=1)
    assert_agrees("NonZero", [x > 1])
    assert_agrees("Range", [np.int64(-7), np.int64(400_000), np.int64(3)])
    assert_agrees("AffineGrid", [normal(2, 3, 4), np.int64([2, 1, 9, 40, 70])])
    assert_agrees("LayerNormalization", [x, normal(50, 1, 101), normal(101)], outputs=3)
    for outputs in 1, 2:
        labels = RNG.integers(0, 50, (3, 7, 101))
        assert_agrees("SoftmaxCrossEntropyLoss", [x, labels, np.abs(normal(50))], outputs=outputs, ignore_index=3)


@pytest.mark.parametrize("length", [2, 3, 8, 13, 17, 20, 77, 400, 1024, 1155, 1999])
def test_fourier_transforms_are_exact_whatever_the_factors_of_the_length(length):
    parts = RNG.standard_normal((9, length, 2))
    (spectrum,) = tindra.backend.run_node(onnx.helper.make_node("DFT", ["x"], ["y"]), [parts])
    np.testing.assert_allclose(spectrum @ [1, 1j], np.fft.fft(parts @ [1, 1j]), atol=1e-11, rtol=0)


def test_resized_integers_break_ties_towards_even():
    """The weights are sixths, so the exact halves come out a rounding error to either side."""
    x = integers(np.uint8, 40, 1001)
    node = onnx.helper.make_node(
        "Resize", ["x", "", "", "sizes"], ["y"], mode="linear", coordinate_transformation_mode="align_corners"
    )
    position = np.arange(6001)
    left, right = x[:, position // 6].astype(int), x[:, (position + 5) // 6].astype(int)
    expected = np.rint((left * (6 - position % 6) + right * (position % 6)) / 6)
    np.testing.assert_array_equal(tindra.backend.run_node(node, [x, np.int64([40, 6001])])[0], expected)


@pytest.mark.parametrize("operator", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_dividing_integers_by_zero_is_an_error(operator, dtype):
    divisors = np.ones(100_000, dtype)
    divisors[77_777] = 0
    with pytest.raises(tindra.errors.Error, match="integer division by zero"):
        tindra.backend.run_node(onnx.helper.make_node(operator, ["a", "b"], ["c"]), [divisors, divisors])


@pytest.mark.parametrize("operator", ["GatherND", "ScatterND"])
@pytest.mark.parametrize("index", [-5, 4])
def test_a_coordinate_out_of_range_is_an_error(operator, index):
    inputs = [normal(3, 4), np.int64([[0, 1], [2, index]]), normal(2)][: 2 if operator == "GatherND" else 3]
    node = onnx.helper.make_node(operator, [f"x{i}" for i in range(len(inputs))], ["y"])
    with pytest.raises(tindra.errors.Error, match=f"index {index} is out of range for an axis of size 4"):
        tindra.backend.run_node(node, inputs)


@pytest.mark.parametrize("length", [1, 7, 16, 30])
def test_fourier_transforms(length):
    assert_agrees("DFT", [normal(2, 12, 3, 1), np.int64(length), np.int64(1)], onesided=1)
    assert_agrees("DFT", [normal(2, length, 2)], opset=17, inverse=1)
    assert_agrees("STFT", [normal(2, 50, 1), np.int64(4), normal(length)])


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("length", [1, 2, 15, 16, 20, 400])
def test_the_real_bins_of_a_real_signal_have_an_imaginary_part_of_plus_zero(length, onesided):
    """PyTorch is the model here. An odd length has no bin in the middle."""
    signal = normal(6, 2 * length, 1)
    operands = {
        "DFT": [signal, np.int64(length)],
        "STFT": [signal, np.int64(1 + length // 4), np.hanning(length + 2)[1:-1].astype(np.float32)],
    }
    for operator, inputs in operands.items():
        node = onnx.helper.make_node(operator, [f"x{i}" for i in range(len(inputs))], ["y"], onesided=onesided)
        (spectrum,) = tindra.backend.run_node(node, inputs)
        imaginary = spectrum[..., [0] if length % 2 else [0, length // 2], 1]
        assert not imaginary.any() and not np.signbit(imaginary).any()
        assert length < 3 or spectrum[..., 1, 1].all()


def test_quantised_products_with_parameters_per_channel():
    x, w, scales = integers(np.uint8, 2, 4, 6, 5), integers(np.uint8, 6, 2, 3, 3), np.abs(normal(6)) / 100
    left, result = [np.float32(0.02), np.uint8(120)], [np.float32(0.1), np.uint8(101)]
    bias = integers(np.int16, 6).astype(np.int32)
    window = {"group": 2, "pads": [1, 0, 1, 2]}
    assert_agrees("QLinearConv", [x, *left, w, scales, np.full(6, 130, np.uint8), *result, bias], atol=0, **window)
    assert_agrees("ConvInteger", [x, w, np.uint8(7), np.uint8(200)], atol=0, **window)
    b, zero_points = integers(np.uint8, 5, 6), integers(np.uint8, 6)
    assert_agrees("QLinearMatMul", [x, *left, b, scales, zero_points, *result], atol=0)
    assert_agrees("MatMulInteger", [x, b, np.uint8(7), zero_points], atol=0)
    assert_agrees("DynamicQuantizeLinear", [normal(50, 40)], outputs=3, atol=0)
