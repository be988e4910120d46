"""Small models with the structure and the troubles of real ones, for the tests of tindra.quantize."""

import numpy as np
import onnx
import onnxruntime

import tindra

NETWORK = """(float[n, 3, 16, 16] image) => (float[n, 40] logits) <float low = {0}, float high = {6}> {
    [stem] a = Conv <pads = [1, 1, 1, 1]> (image, w_stem, b_stem)  ar = Relu(a)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (ar)
    [wide] b = Conv <pads = [1, 1, 1, 1]> (p, w_wide)  br = Clip(b, low, high)
    [depthwise] c = Conv <pads = [1, 1, 1, 1], group = 16> (br, w_depthwise)
    s = Add(c, p)  sr = Relu(s)
    [left] l = Conv(sr, w_left)  [right] r = Conv(sr, w_right)  j = Concat <axis = 1> (l, r)
    [last] d = Conv(j, w_last)  dr = Relu(d)
    g = GlobalAveragePool(dr)  f = Flatten(g)
    [classes] logits = Gemm <transB = 1> (f, w_classes, b_classes)
}"""

ENCODER = """(int64[n, t] ids) => (float[n, t, 64] hidden) {
    [embed] e = Gather(table, ids)  x = LayerNormalization(e, gain)
    [up] u = MatMul(x, w_up)  ub = Add(u, b_up)  h = Tanh(ub)
    [down] d = MatMul(h, w_down)  s = Add(d, e)
    [out] hidden = MatMul(s, w_out)
}"""


def normal(seed, *shape, scale=1.0):
    return np.float32(np.random.default_rng(seed).normal(0, scale, shape))


def network(make_model, opset=20, **changes):
    shapes = {
        "stem": (16, 3, 3, 3),
        "wide": (16, 16, 3, 3),
        "depthwise": (16, 1, 3, 3),
        "left": (16, 16, 1, 1),
        "right": (16, 16, 1, 1),
        "last": (32, 32, 1, 1),
        "classes": (40, 32),
    }
    weights = {
        f"w_{name}": normal(seed, *shape, scale=np.prod(shape[1:]) ** -0.5)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    biases = {"b_stem": normal(10, 16, scale=0.1), "b_classes": normal(11, 40, scale=0.1)}
    return make_model(NETWORK, opset=opset, **weights | biases | changes)


def images(seed, count=32):
    """Each has a tint of its own, and all sets have the same tints."""
    return {"image": normal(seed, count, 3, 16, 16) + np.resize(normal(99, 15, 3, 1, 1), (count, 3, 1, 1))}


def encoder(make_model, outlier=1.0):
    """One channel of the norm's result is `outlier` times as large as the others, and its weights as much smaller."""
    gain, up = np.ones(64, np.float32), normal(1, 64, 96, scale=1 / 8)
    gain[5] *= outlier
    up[5] /= outlier
    weights = {"w_up": up, "w_down": normal(2, 96, 64, scale=1 / 8), "w_out": normal(3, 64, 64, scale=1 / 8)}
    return make_model(ENCODER, table=normal(0, 200, 64), gain=gain, b_up=normal(4, 96, scale=0.1), **weights)


def tokens(seed, count=32):
    return {"ids": np.random.default_rng(seed).integers(0, 200, (count, 24))}


def quantize(model, **options):
    """Gives the result's path and the report, without the timing."""
    path = model.with_suffix(".small.onnx")
    report = tindra.quantize(model, path, **{"time_limit": 0} | options)
    onnx.checker.check_model(path, full_check=True)
    return path, report


def errors(result, original, inputs):
    """The relative error of the first output, in Tindra and in onnxruntime."""
    expected = onnxruntime.InferenceSession(original).run(None, inputs)[0]
    outputs = (engine.InferenceSession(result).run(None, inputs)[0] for engine in (tindra, onnxruntime))
    return [np.linalg.norm(output - expected) / np.linalg.norm(expected) for output in outputs]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def as_onnxruntime_runs_it(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_suffix(".fused.onnx"))
    onnxruntime.InferenceSession(path, options)
    return operators(options.optimized_model_filepath)


def forms(report):
    return {layer.name: layer.form for layer in report.layers}
