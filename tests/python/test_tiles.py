"""Steps that run band by band give the very bits of steps that run whole."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tindra

pytestmark = pytest.mark.filterwarnings("ignore:the maximum batch has no effect")

WHOLE = ["bands", "depth-first"]


class Net:
    """Layers on an image, each of which gives the name of its result."""

    def __init__(self, shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.shape, self.axes = shape, len(shape) - 2
        self.channels = {"x": shape[1]}
        self.nodes, self.constants = [], []

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant((self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def op(self, kind, x, *others, channels=None, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [x, *others], [name], **attributes))
        self.channels[name] = channels or self.channels.get(x)
        return name

    def per_axis(self, value):
        return list(value) if isinstance(value, tuple) else [value] * self.axes

    def conv(self, x, channels, kernel=3, stride=1, dilation=1, group=1, pads=None, quantised=False):
        kernel, dilation = self.per_axis(kernel), self.per_axis(dilation)
        shape = (channels, self.channels[x] // group, *kernel)
        if quantised:
            whole = self.constant(self.rng.integers(-60, 60, shape, np.int8))
            scale = np.float32(0.03 / np.sqrt(np.prod(shape[1:])))
            x, weights = self.snap(x), self.op("DequantizeLinear", whole, self.constant(scale))
        else:
            weights = self.weights(*shape)
        pads = pads or [k // 2 * d for k, d in zip(kernel, dilation, strict=True)] * 2
        settings = {"strides": self.per_axis(stride), "dilations": dilation, "group": group, "pads": pads}
        return self.op("Conv", x, weights, self.weights(channels), channels=channels, **settings)

    def snap(self, x):
        grid = self.constant(np.float32(0.03)), self.constant(np.uint8(120))
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def deconv(self, x, channels, kernel, pad):
        weights = self.weights(self.channels[x], channels, kernel, kernel)
        return self.op("ConvTranspose", x, weights, channels=channels, strides=[2, 2], pads=[pad] * 4)

    def pool(self, kind, x, kernel, stride, **more):
        return self.op(kind, x, kernel_shape=self.per_axis(kernel), strides=self.per_axis(stride), **more)

    def resize(self, x, factor, mode):
        return self.op("Resize", x, "", self.constant(np.float32([1, 1, factor, factor])), mode=mode)

    def pad(self, x, mode):
        return self.op("Pad", x, self.constant([0, 0, 3, 2, 0, 0, 1, 4]), mode=mode)

    def concat(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def model(self, *outputs):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        graph = helper.make_graph(self.nodes, "net", [x], [onnx.ValueInfoProto(name=name) for name in outputs])
        graph.initializer.extend(self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def dense_block(n, x):
    both = n.concat(x, n.conv(x, 16))
    return n.op("Add", x, n.conv(n.concat(both, n.op("LeakyRelu", n.conv(both, 16))), 32))


def u_net(n, x):
    x = n.op("Pad", x, n.constant([0, 0, 0, 0, 0, 0, -n.shape[2] % 2, -n.shape[3] % 2]))
    return n.conv(n.concat(x, n.deconv(n.conv(n.pool("MaxPool", x, 2, 2), 48), 32, 2, 0)), 32)


def convnext_block(n, x):
    tokens = n.op("Transpose", n.conv(x, 32, 7, group=32), perm=[0, 2, 3, 1])
    hidden = n.op("Gelu", n.op("MatMul", n.op("LayerNormalization", tokens, n.weights(32)), n.weights(32, 96)))
    return n.op("Add", x, n.op("Transpose", n.op("MatMul", hidden, n.weights(96, 32)), perm=[0, 3, 1, 2]))


def attention_along_rows(n, x):
    """Each row of the image is a window, with two heads and a bias of its own."""
    batch, _, height, width = n.shape
    tokens = n.op("MatMul", n.op("Transpose", x, perm=[0, 2, 3, 1]), n.weights(32, 96))
    heads = n.op("Transpose", n.op("Reshape", tokens, n.constant([-1, width, 3, 2, 16])), perm=[2, 0, 3, 1, 4])
    q, k, v = (n.op("Gather", heads, n.constant(i)) for i in range(3))
    scores = n.op("MatMul", q, n.op("Transpose", k, perm=[0, 1, 3, 2]))
    weights = n.op("Softmax", n.op("Add", scores, n.weights(batch * height, 1, 1, width)))
    mixed = n.op("Transpose", n.op("MatMul", weights, v), perm=[0, 2, 1, 3])
    pixels = n.op("Reshape", mixed, n.constant([batch, height, width, 32]))
    return n.op("Transpose", pixels, perm=[0, 3, 1, 2], channels=32)


def rows_of(n, x, first, end):
    return n.op("Slice", x, n.constant([first]), n.constant([end]), n.constant([2]))


def quantised(n, x, *layer, **settings):
    return n.snap(n.conv(x, *layer, quantised=True, **settings))


# Each goes between two convolutions, and takes 32 channels.
LAYERS = {
    "winograd": lambda n, x: n.conv(x, 40),
    "winograd with large weights": lambda n, x: n.conv(n.conv(x, 176, 1), 160),
    "winograd in groups": lambda n, x: n.conv(n.conv(x, 128, 1), 128, group=2),
    "5x5": lambda n, x: n.conv(x, 32, 5),
    "dilated": lambda n, x: n.conv(x, 32, dilation=3),
    "no padding": lambda n, x: n.conv(x, 32, pads=[0] * 4),
    "more padding than kernel": lambda n, x: n.conv(x, 32, pads=[5, 4, 7, 3]),
    "strided": lambda n, x: n.conv(x, 48, stride=2),
    "strided 7x7": lambda n, x: n.conv(x, 48, 7, stride=2),
    "strided pointwise": lambda n, x: n.conv(x, 48, 1, stride=3),
    "along rows": lambda n, x: n.conv(x, 48, (1, 7)),
    "along columns": lambda n, x: n.conv(x, 48, (7, 1)),
    "dilated along columns": lambda n, x: n.conv(x, 48, (5, 1), dilation=(2, 1)),
    "strided along columns": lambda n, x: n.conv(x, 48, (9, 1), stride=(2, 1)),
    "few outputs": lambda n, x: n.conv(x, 3, 9),
    "inverted residual": lambda n, x: n.op("Add", x, n.conv(n.conv(n.conv(x, 96, 1), 96, group=96), 32, 1)),
    "strided depthwise": lambda n, x: n.conv(x, 64, 5, stride=2, group=32),
    "small groups": lambda n, x: n.conv(x, 32, group=8),
    "transposed by phases": lambda n, x: n.deconv(x, 16, 4, 1),
    "transposed": lambda n, x: n.deconv(x, 16, 3, 1),
    "max pool": lambda n, x: n.pool("MaxPool", x, 3, 2, pads=[1] * 4, ceil_mode=1),
    "average pool": lambda n, x: n.pool("AveragePool", x, 3, 1, pads=[1] * 4),
    "nearest": lambda n, x: n.resize(x, 2, "nearest"),
    "linear": lambda n, x: n.resize(x, 1.5, "linear"),
    "cubic": lambda n, x: n.resize(x, 0.7, "cubic"),
    "resize of few channels": lambda n, x: n.resize(n.conv(x, 4, 1), 2, "linear"),
    "reflect": lambda n, x: n.pad(x, "reflect"),
    "edge": lambda n, x: n.pad(x, "edge"),
    "crop": lambda n, x: rows_of(n, x, 5, -7),
    "pixel shuffle": lambda n, x: n.op("DepthToSpace", n.conv(x, 64), blocksize=2, mode="CRD", channels=16),
    "prelu": lambda n, x: n.op("PRelu", x, n.weights(32, 1, 1)),
    "prologue": lambda n, x: n.op("Add", x, n.conv(n.op("Relu", n.op("Mul", x, n.weights(32, 1, 1))), 32, 1)),
    "where": lambda n, x: n.op("Add", x, n.op("Where", n.op("Less", x, n.conv(x, 32)), x, n.weights(1))),
    "softmax": lambda n, x: n.op("Softmax", x, axis=1),
    "lrn": lambda n, x: n.op("LRN", x, size=5),
    "mean of the channels": lambda n, x: n.op("Sub", x, n.op("ReduceMean", x, n.constant([1]))),
    "weights from a node": lambda n, x: n.op("Conv", x, n.op("Mul", n.weights(32, 32, 1, 1), n.gain)),
    "dense block": dense_block,
    "u-net": u_net,
    "convnext block": convnext_block,
    "attention in windows": attention_along_rows,
    "bytes": lambda n, x: quantised(n, quantised(n, x, 64), 32, 1),
    "strided bytes": lambda n, x: quantised(n, quantised(n, x, 30, 5, stride=2), 32),
    "depthwise bytes": lambda n, x: quantised(n, quantised(n, x, 32, group=32), 32, group=8),
    "pooled bytes": lambda n, x: n.snap(n.pool("AveragePool", n.snap(n.pool("MaxPool", n.snap(x), 3, 2)), 2, 1)),
}

# These need all of the image, or its far end.
FAR_SIGHTED = {
    "wrap": lambda n, x: n.pad(x, "wrap"),
    "flip": lambda n, x: n.op("Slice", x, *(n.constant([value]) for value in (-1, -9999, 2, -1))),
    "transpose": lambda n, x: n.op("Transpose", x, perm=[0, 1, 3, 2]),
    "gate": lambda n, x: n.op("Mul", x, n.op("GlobalAveragePool", x)),
    "instance norm": lambda n, x: n.op("InstanceNormalization", x, n.weights(32), n.weights(32)),
    "upper half": lambda n, x: rows_of(n, x, 0, n.shape[2] // 2),
    "lower half": lambda n, x: rows_of(n, x, n.shape[2] // 2, 9999),
    "stacked": lambda n, x: n.op("Concat", x, n.conv(x, 32), axis=2),
}


def around(layer, shape):
    net = Net(shape)
    net.gain = net.op("ReduceMax", net.op("Tanh", "x"), keepdims=0) if layer is LAYERS["weights from a node"] else None
    return net.model(net.conv(layer(net, net.op("Relu", net.conv("x", 32))), 2))


def image(shape):
    """With a blank, an outlier and an infinity, for each of which some kernel takes a second way."""
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    x[:, :, 20:33] = 0
    x.flat[x.size // 2], x.flat[x.size * 3 // 4] = 1e6, np.inf
    return x


def run(path, x, **settings):
    options = tindra.SessionOptions()
    options.max_batch = len(x)
    for name, value in settings.items():
        setattr(options, name, value)
    return tindra.InferenceSession(path, options).run(None, {"x": x})


def assert_same_bits(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert np.isfinite(wanted).mean() > 0.5
        np.testing.assert_array_equal(result, wanted)


@pytest.fixture
def plan(cli_json):
    return lambda path, *flags: cli_json("inspect", "--plan", path, *flags)


def steps_of(report):
    return [step for part in report["partitions"] for step in part["steps"]]


def check_in_bands(path, x, plan, share):
    """Under a limit that leaves the arena only `share` of what it would take."""
    expected = run(path, x, disabled_rules=WHOLE)
    whole = plan(path, "--disable", ",".join(WHOLE), "--threads", 3, "--max-batch", len(x))["plan"]["arena_bytes"]
    limit = int(whole * share) + sum(output.nbytes for output in expected)
    with pytest.raises(tindra.Error, match="above the memory limit"):
        run(path, x, memory_limit=limit, disabled_rules=WHOLE, intra_op_num_threads=3)
    for threads in (1, 3):
        assert_same_bits(run(path, x, memory_limit=limit, intra_op_num_threads=threads), expected)


@pytest.mark.parametrize("shape", [(1, 3, 1203, 45), (3, 3, 401, 50)], ids=["one", "three"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_limit_gives_bands_and_the_same_bits(make_model, plan, name, shape):
    check_in_bands(make_model(around(LAYERS[name], shape)), image(shape), plan, 0.45)


@pytest.mark.parametrize("name", LAYERS | FAR_SIGHTED)
def test_strips_give_the_same_bits_on_any_number_of_threads(make_model, name):
    shape = (2, 3, 299, 47)
    path, x = make_model(around((LAYERS | FAR_SIGHTED)[name], shape)), image(shape)
    x[np.isinf(x)] = np.inf if name in LAYERS and name != "weights from a node" else 1
    expected = run(path, x, disabled_rules=WHOLE)
    for threads in (1, 2, 5):
        assert_same_bits(run(path, x, intra_op_num_threads=threads), expected)


@pytest.mark.parametrize("name", FAR_SIGHTED)
def test_bands_end_where_a_layer_sees_far(make_model, plan, name):
    shape = (1, 3, 700, 45)
    net = Net(shape)
    wide = net.conv(net.conv("x", 256, 1), 32, 1)
    path = make_model(net.model(net.conv(net.conv(FAR_SIGHTED[name](net, wide), 256, 1), 2, 1)))
    check_in_bands(path, np.nan_to_num(image(shape), posinf=1), plan, 0.6)


@pytest.mark.parametrize("shape", [(1, 3, 60001), (1, 3, 150, 20, 19)], ids=["sound", "video"])
def test_bands_go_along_the_outermost_axis(make_model, plan, shape):
    net = Net(shape)
    path = make_model(net.model(net.conv(net.conv(net.conv("x", 32), 32, 5, stride=2), 2)))
    check_in_bands(path, image(shape), plan, 0.5)


def test_several_results_leave_one_pipeline(make_model, plan):
    net = Net((1, 3, 1203, 45))
    features = net.conv(net.conv("x", 64), 64)
    labels = net.op("ArgMax", net.conv(features, 9, 1), axis=1)
    coarse = net.conv(features, 2, stride=2)
    path = make_model(net.model(labels, coarse, net.conv(rows_of(net, coarse, 3, -3), 1)))
    check_in_bands(path, image(net.shape), plan, 0.4)


def test_an_inverted_residual_runs_depth_first(make_model, plan):
    net = Net((1, 16, 112, 112))
    path = make_model(net.model(net.conv(net.conv(net.conv("x", 96, 1), 96, group=96), 16, 1)))
    report = plan(path, "--threads", 2)
    assert [step["bands"] > 1 for step in steps_of(report) if "conv" in step["kernel"]] == [True] * 3
    assert report["plan"]["arena_bytes"] < 112 * 112 * 96 * 4
    assert not any(step["bands"] for step in steps_of(plan(path, "--disable", "depth-first")))


@pytest.mark.parametrize("planes", [1, 3])
def test_the_memory_for_a_large_image_does_not_grow_with_its_height(make_model, plan, planes):
    arenas = []
    for height in (1080, 4320):
        net = Net((1, planes, height, 1920))
        hidden = net.op("Relu", net.conv(net.op("Relu", net.conv("x", 64, 5)), 64))
        large = net.op("DepthToSpace", net.conv(hidden, 9 * planes), blocksize=3, mode="CRD")
        arenas.append(plan(make_model(net.model(large)), "--threads", 2)["plan"]["arena_bytes"])
    assert max(arenas) < 128e6  # Whole, the larger takes over 4 GB.


def test_the_memory_for_a_deep_network_grows_only_in_proportion(make_model, plan):
    def arena(depth):
        net = Net((1, 3, 1500, 100))
        x = net.conv("x", 32)
        for _ in range(depth):
            x = net.conv(x, 32)
        return plan(make_model(net.model(net.conv(x, 2))), "--memory-limit", 1)["plan"]["arena_bytes"]

    assert arena(40) < 4 * arena(10) < 1500 * 100 * 32 * 4


def test_looking_for_bands_never_costs_memory(make_model, plan):
    """No batch of products can run by tile, and none needs the one before, but they must not all go first."""
    net = Net((4, 2000, 8))
    total = net.op("MatMul", "x", net.weights(4, 8, 2000))
    for _ in range(12):
        total = net.op("Max", net.op("Sin", total), net.op("Relu", net.op("MatMul", "x", net.weights(4, 8, 2000))))
    path = make_model(net.model(total))
    flags = ("--max-batch", 4, "--disable")
    whole = plan(path, *flags, ",".join(WHOLE))["plan"]["arena_bytes"]
    assert whole > 2**27
    assert plan(path, *flags, "depth-first")["plan"]["arena_bytes"] <= whole


@pytest.mark.parametrize(
    "formula", ["Sin(x)", "Cos(x)", "Log(x)", "Pow(x, some)", "Pow(x, x)", "Pow(x, lrn)", "Tan(x)"]
)
def test_an_elements_bits_do_not_depend_on_its_neighbours(make_model, formula):
    """Tiles decide which elements share a vector."""
    path = make_model(f"(float[n] x) => (float[n] y) {{ y = {formula} }}", some=np.float32(1.7), lrn=np.float32(-0.75))
    x = np.random.default_rng(0).uniform(0.1, 3, 300).astype(np.float32)
    x[200:] *= 1000
    (alone,) = run(path, x)
    for unusual in (0, 5000, 1e20, np.nan):
        (mixed,) = run(path, np.stack([x, np.full_like(x, unusual)], axis=1).ravel())
        np.testing.assert_array_equal(mixed[::2], alone)


def test_a_step_in_place_waits_for_its_operand_even_if_it_cannot_run_by_tile(make_model):
    """Each convolution is widened, and then mended in place. Branches may run side by side."""
    net = Net((1, 512, 8))
    path = make_model(net.model(*(net.conv("x", 1, 7) for _ in range(3))))
    x = np.ones(net.shape, np.float32)
    x[0, 0, 0] = np.inf
    for threads in (1, 4, 8, 16) * 3:
        assert [np.isfinite(y).sum() for y in run(path, x, intra_op_num_threads=threads)] == [4] * 3


def test_a_limit_below_the_thinnest_bands_is_refused(make_model):
    shape = (1, 3, 200, 300)
    path = make_model(around(LAYERS["winograd"], shape))
    with pytest.raises(tindra.Error, match="above the memory limit of 600"):
        run(path, image(shape), memory_limit=600_000)
