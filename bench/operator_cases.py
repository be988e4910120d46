"""The cases of operators.py: each of ONNX's operators alone, at sizes that models use."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from catalog import Array

OPSET = 23
MAP = (1, 64, 96, 96)  # A convolutional network's feature map.
TOKENS = (1, 512, 768)  # A transformer's activations.
MATRIX = (512, 1024)
PHOTO = (1, 3, 480, 640)
WORDS = np.array([f"word{i} of{i % 7} text" for i in range(500)], dtype=object)


@dataclass(frozen=True)
class Drawn:
    """Random values from `low` up to `high`, made only when their case runs. Unless constant, each run is fed them."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    constant: bool = False

    def values(self, random: np.random.Generator) -> Array:
        if self.dtype == "string":
            return np.asarray(random.choice(WORDS, self.shape))
        if self.dtype == "bool":
            return np.asarray(random.random(self.shape) < 0.5)
        if "int" in self.dtype:
            return np.asarray(random.integers(int(self.low), int(self.high), self.shape), self.dtype)
        return np.asarray(random.uniform(self.low, self.high, self.shape), self.dtype)


@dataclass(frozen=True)
class Fed:
    """Given values that each run is fed, so that neither engine can work the result out beforehand."""

    array: Array


# Anything else becomes a constant: a list of whole numbers as int64, and one of fractions as float32.
Operand = Drawn | Fed | np.generic | list[int] | list[float] | int | float | None


@dataclass(frozen=True)
class Case:
    op: str
    variant: str
    operands: tuple[Operand, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = OPSET
    graph: str = ""  # In ONNX's text form, for an operator that cannot stand alone. The operands are its inputs.
    tolerance: float = 1e-4  # Of the relative L2 error.
    is_random: bool = False  # Then only the mean and the deviation can agree.

    @property
    def name(self) -> str:
        return f"{self.op} {self.variant}".strip()

    def build(self) -> tuple[bytes, dict[str, Array]]:
        """The model and its inputs."""
        random = np.random.default_rng(0)
        feeds: dict[str, Array] = {}
        constants: list[TensorProto] = []
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Fed):
                feeds[name] = operand.array
            elif isinstance(operand, Drawn) and not operand.constant:
                feeds[name] = operand.values(random)
            elif isinstance(operand, Drawn):
                constants.append(numpy_helper.from_array(operand.values(random), name))
            elif operand is not None:
                array = np.asarray(operand)
                is_plain_float = array.dtype == np.float64 and not isinstance(operand, np.generic)
                constants.append(numpy_helper.from_array(array.astype(np.float32) if is_plain_float else array, name))
        if self.graph:
            graph = onnx.parser.parse_graph(self.graph)
            graph.initializer.extend(constants)
        else:
            results = [f"y{i}" for i in range(self.outputs)]
            inputs = [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in feeds.items()
            ]
            outputs = [helper.make_empty_tensor_value_info(name) for name in results]
            node = helper.make_node(self.op, names, results, **self.attributes)
            graph = helper.make_graph([node], self.op, inputs, outputs, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=11)
        return model.SerializeToString(), feeds


def case(op: str, variant: str, *operands: Operand, outputs: int = 1, opset: int = OPSET, **attributes: Any) -> Case:
    return Case(op, variant, operands, attributes, outputs, opset)


def weights(*shape: int, low: float = -0.1, high: float = 0.1, dtype: str = "float32") -> Drawn:
    return Drawn(shape, dtype, low, high, constant=True)


def numbers(dtype: str, shape: tuple[int, ...] = MATRIX) -> Drawn:
    """Positive, so that they can divide."""
    return Drawn(shape, dtype, 1, 100)


def indices(shape: tuple[int, ...], size: int) -> Drawn:
    return Drawn(shape, "int64", 0, size)


def unary_cases() -> Iterator[Case]:
    for op in (
        *("Abs", "Asinh", "Atan", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"),
        *("HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Mish", "Neg", "Relu", "Round", "Selu", "Shrink", "Sigmoid"),
        *("Sign", "Sin", "Sinh", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
    ):
        yield case(op, "", Drawn(MAP))
    for op in ("Acos", "Asin", "Atanh", "Tan"):
        yield case(op, "", Drawn(MAP, low=-0.99, high=0.99))
    for op in ("Acosh", "Log", "Reciprocal", "Sqrt"):
        yield case(op, "", numbers("float32", MAP))
    for op in ("Sin", "Cos"):
        yield case(op, "large angles", Drawn(MAP, low=0, high=1e5))
    yield case("Swish", "", Drawn(MAP), opset=24)
    yield case("Gelu", "tanh", Drawn(TOKENS), approximate="tanh")
    yield case("Clip", "", Drawn(MAP), 0.0, 1.0)
    yield case("Clip", "computed bounds", Drawn(MAP), Drawn((), high=-1), Drawn((), low=1))
    yield case("Clip", "int64", numbers("int64"), 10, 50)
    for op in ("Abs", "Exp", "Floor", "Log", "Neg", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh"):
        yield case(op, "float64", Drawn(MATRIX, "float64", 0.1, 3))
    for op in ("Abs", "Neg", "Sign"):
        yield case(op, "int64", Drawn(MATRIX, "int64", -99, 99))
    yield case("Not", "", Drawn(MATRIX, "bool"))
    yield case("BitwiseNot", "", numbers("int32"))
    for source, target in (
        *(("float32", to) for to in ("float16", "float64", "int64", "int32", "uint8", "bool")),
        *((start, "float32") for start in ("float16", "float64", "int64", "int32", "uint8", "bool")),
        *(("int64", "int32"), ("int32", "int64"), ("bool", "int64"), ("int64", "bool")),
    ):
        yield case(
            "Cast", f"{source} to {target}", numbers(source), to=helper.np_dtype_to_tensor_dtype(np.dtype(target))
        )
    yield case("CastLike", "", numbers("int64"), 1.0)
    yield case("BitCast", "", Drawn(MATRIX), opset=26, to=TensorProto.INT32)


def binary_cases() -> Iterator[Case]:
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"):
        for dtype in (
            "float32",
            "int64",
            *(("float64", "int32") if op in ("Add", "Mul", "Div", "Max", "Less") else ()),
        ):
            yield case(op, dtype, numbers(dtype), numbers(dtype))
    yield case("Add", "uint8", numbers("uint8"), numbers("uint8"))
    yield case("Add", "float16", numbers("float16"), numbers("float16"))
    yield case("Add", "int64, column and row", numbers("int64", (512, 1)), numbers("int64", (1024,)))
    yield case("Mul", "by channel", Drawn(MAP), Drawn((64, 1, 1)))
    for op in ("Mul", "Div", "Mod", "Equal"):
        yield case(op, "int64 by a scalar", numbers("int64"), 7)
    yield case("Greater", "by a scalar", Drawn(MAP), 0.5)
    yield case("Mod", "int32", numbers("int32"), numbers("int32"))
    yield case("Mod", "float32", numbers("float32"), numbers("float32"), fmod=1)
    yield case("Pow", "", numbers("float32"), Drawn(MATRIX))
    yield case("Pow", "square", Drawn(TOKENS), 2.0)
    yield case("Pow", "float64 square", numbers("float64"), np.float64(2))
    yield case("Pow", "int64 square", numbers("int64"), 2)
    yield case("PRelu", "", Drawn(MAP), weights(64, 1, 1))
    for op in ("Sum", "Mean"):
        yield case(op, "", Drawn(MAP), Drawn(MAP), Drawn(MAP))
    for op in ("And", "Or", "Xor"):
        yield case(op, "", Drawn(MATRIX, "bool"), Drawn(MATRIX, "bool"))
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield case(op, "", numbers("int32"), numbers("int32"))
    yield case("BitShift", "", numbers("uint32"), Drawn(MATRIX, "uint32", 0, 8), direction="LEFT")
    for dtype in ("float32", "float64", "int64", "uint8"):
        yield case("Where", dtype, Drawn(MATRIX, "bool"), numbers(dtype), numbers(dtype))
    yield case("Where", "mask", Drawn((1, 1, 256, 256), "bool"), Drawn((1, 12, 256, 256)), -1e4)


def reduction_cases() -> Iterator[Case]:
    near_one = Drawn(MATRIX, low=0.95, high=1.05)
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        yield case(f"Reduce{kind}", "rows", near_one, [1])
    for kind in ("LogSumExp", "Max", "Prod", "Sum"):
        yield case(f"Reduce{kind}", "columns", near_one, [0])
    yield case("ReduceSum", "all", near_one)
    yield case("ReduceSum", "short rows", Drawn((100_000, 4)), [1])
    yield case("ReduceMean", "outer axes", Drawn((8, 64, 32, 32), low=0), [0, 2, 3])
    for dtype in ("float64", "int64", "int32"):
        for kind in ("Max", "Sum"):
            yield case(f"Reduce{kind}", f"{dtype} rows", numbers(dtype), [1])
        yield case("ReduceSum", f"{dtype} columns", numbers(dtype), [0])
    yield case("ReduceMean", "float64 rows", numbers("float64"), [1])
    yield case("ReduceSum", "int64 all", numbers("int64"))
    yield case("ReduceMax", "uint8 rows", numbers("uint8"), [1])
    for op in ("ArgMax", "ArgMin"):
        yield case(op, "rows", Drawn(MATRIX), axis=1)
    yield case("ArgMax", "channels", Drawn((1, 21, 160, 160)), axis=1)
    for dtype in ("float64", "int32"):
        yield case("ArgMax", dtype, numbers(dtype), axis=1)
    yield case("TopK", "50 of a vocabulary", Drawn((4, 50_000)), [50], outputs=2)
    yield case("TopK", "sorting", Drawn((16, 2000)), [2000], outputs=2)
    for dtype in ("float64", "int64"):
        yield case("TopK", dtype, Drawn((64, 4000), dtype, 0, 1e9), [10], outputs=2)
    for dtype in ("float32", "float64", "int64"):
        yield case("CumSum", f"{dtype} rows", numbers(dtype), 1)
    yield case("CumSum", "phases", Drawn((1, 48_000, 9), low=0), 1)
    for dtype in ("float32", "int64"):
        yield case("CumSum", f"{dtype} columns", numbers(dtype), 0)
    yield case("CumProd", "", near_one, 1, opset=26)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(op, "", Drawn((12, 256, 256)))
    yield case("Softmax", "channels", Drawn((1, 21, 160, 160)), axis=1)
    yield case("Softmax", "float64", Drawn(MATRIX, "float64"))
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield case(op, "", Drawn(MATRIX, low=-5, high=0), indices((512,), 1024))


def product_cases() -> Iterator[Case]:
    yield case("MatMul", "weights", Drawn((1, 128, 768)), weights(768, 768))
    yield case("MatMul", "batches", Drawn((12, 256, 64)), Drawn((12, 64, 256)))
    yield case("MatMul", "one row", Drawn((1, 1024)), weights(1024, 1024))
    for dtype in ("float64", "int32", "int64"):
        yield case("MatMul", dtype, numbers(dtype, (256, 256)), numbers(dtype, (256, 256)))
    yield case("MatMul", "float64, one row", Drawn((1, 1024), "float64"), weights(1024, 512, dtype="float64"))
    yield case("MatMul", "float64, one column", Drawn((10_000, 50), "float64"), weights(50, 1, dtype="float64"))
    for dtype in ("float32", "float64"):
        layer = weights(512, 512, dtype=dtype), weights(512, dtype=dtype)
        yield case("Gemm", dtype, Drawn((128, 512), dtype), *layer, transB=1)
    heads = Drawn((1, 8, 256, 64))
    yield case("Einsum", "scores", heads, heads, equation="bhid,bhjd->bhij")
    yield case("Einsum", "transpose", Drawn(MATRIX), equation="ij->ji")
    yield case("Einsum", "sum", Drawn(MATRIX, low=0), equation="ij->i")
    yield case("Einsum", "diagonal", Drawn((64, 64, 64)), equation="bii->bi")
    yield case("Einsum", "three operands", *[Drawn((192, 192))] * 3, equation="ij,jk,kl->il")
    yield case("Einsum", "float64", *[Drawn((192, 192), "float64")] * 2, equation="ij,kj->ik")
    yield case("Det", "", Drawn((1000, 8, 8)))
    yield case("Attention", "", heads, heads, heads, is_causal=1)
    yield case("Attention", "softcap", heads, heads, heads, softcap=30.0)
    yield case("RotaryEmbedding", "", heads, weights(512, 32), weights(512, 32), indices((1, 256), 512))
    packed = Drawn((1, 128, 256), low=-0.2, high=0.2)
    yield case(
        "LinearAttention", "", *[packed] * 3, outputs=2, opset=27, q_num_heads=4, kv_num_heads=4, update_rule="linear"
    )
    yield case("CausalConvWithState", "", Drawn((1, 1024, 256)), weights(1024, 1, 4), outputs=2, opset=27)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        layer = weights(1, gates * 128, 128), weights(1, gates * 128, 128)
        yield case(op, "", Drawn((100, 1, 128)), *layer, hidden_size=128)
    fed = Drawn((1, 512, 128), low=-0.1, high=0.1)
    yield case("LSTM", "weights that are inputs", Drawn((100, 1, 128)), fed, fed, hidden_size=128)


def image_cases() -> Iterator[Case]:
    small = Drawn((1, 64, 56, 56))
    same: dict[str, Any] = {"pads": [1] * 4}
    halving: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], **same}
    yield case("Conv", "3x3", small, weights(64, 64, 3, 3), weights(64), **same)
    yield case("Conv", "depthwise", Drawn(MAP), weights(64, 1, 3, 3), group=64, **same)
    yield case("Conv", "1-D", Drawn((1, 128, 1000)), weights(128, 128, 7), pads=[3, 3])
    yield case("ConvTranspose", "", small, weights(64, 32, 4, 4), strides=[2, 2], **same)
    yield case("DeformConv", "", Drawn((1, 64, 32, 32)), weights(64, 64, 3, 3), Drawn((1, 18, 32, 32)), **same)
    yield case("Col2Im", "", Drawn((1, 32 * 9, 48 * 48)), [48, 48], [3, 3], **same)
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield case(op, "", Drawn(MAP), **halving)
        yield case(f"Global{op}", "", Drawn(MAP, low=0), opset=21)
    yield case("MaxPool", "with indices", Drawn(MAP), outputs=2, **halving)
    yield case("MaxPool", "2x2 with indices", Drawn(MAP), outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    yield case("MaxPool", "uint8", numbers("uint8", MAP), **halving)
    places = Fed(4 * np.arange(64 * 48 * 48).reshape(1, 64, 48, 48))
    yield case("MaxUnpool", "", Drawn((1, 64, 48, 48)), places, kernel_shape=[2, 2], strides=[2, 2])
    channel = weights(64, low=0.5, high=1.5)
    yield case("BatchNormalization", "", Drawn(MAP), *[channel] * 4)
    yield case("InstanceNormalization", "", Drawn(MAP), channel, channel)
    yield case("GroupNormalization", "", Drawn(MAP), channel, channel, num_groups=8)
    for dtype in ("float32", "float64"):
        yield case("LayerNormalization", dtype, Drawn(TOKENS, dtype), *[weights(768, dtype=dtype)] * 2)
    yield case("RMSNormalization", "", Drawn(TOKENS), weights(768))
    yield case("LpNormalization", "", Drawn(TOKENS))
    yield case("MeanVarianceNormalization", "", Drawn(MAP))
    yield case("LRN", "", small, size=5)
    for dtype in ("float32", "uint8"):
        # onnxruntime truncates interpolated integers, and Tindra rounds them.
        tolerance = 1e-2 if dtype == "uint8" else 1e-4
        photo = Drawn(PHOTO, dtype, 60, 200)
        for mode in ("nearest", "linear", "cubic"):
            shrinking = case("Resize", f"{dtype} {mode}, shrinking", photo, None, None, [1, 3, 224, 224], mode=mode)
            enlarging = case("Resize", f"{dtype} {mode}, enlarging", photo, None, None, [1, 3, 600, 800], mode=mode)
            yield from (replace(each, tolerance=tolerance) for each in (shrinking, enlarging))
        smooth = case("Resize", f"{dtype} antialias", photo, None, None, [1, 3, 224, 224], mode="linear", antialias=1)
        pixels = Drawn((1, 480, 640, 3), dtype, 60, 200)
        packed = case("Resize", f"{dtype} linear, channels last", pixels, None, None, [1, 224, 224, 3], mode="linear")
        yield from (replace(each, tolerance=tolerance) for each in (smooth, packed))
    yield case("Resize", "nearest, doubling", small, None, [1.0, 1.0, 2.0, 2.0])
    yield case("Resize", "1-D linear, enlarging", Drawn((1, 9, 160)), None, [1.0, 1.0, 300.0], mode="linear")
    yield case("Resize", "1-D linear, shrinking", Drawn((1, 9, 48_000)), None, None, [1, 9, 160], mode="linear")
    yield case("Upsample", "", small, [1.0, 1.0, 2.0, 2.0], opset=9, mode="linear")
    yield case("GridSample", "", small, Drawn((1, 56, 56, 2), low=-1, high=1))
    yield case("GridSample", "3-D", Drawn((1, 8, 16, 32, 32)), Drawn((1, 16, 32, 32, 3), low=-1, high=1))
    yield case("AffineGrid", "", Drawn((2, 2, 3)), [2, 3, 256, 256])

    random = np.random.default_rng(0)
    corners = random.uniform(0, 40, (8400, 2))
    boxes = np.hstack([corners, corners + random.uniform(4, 15, corners.shape)]).astype(np.float32)
    for mode in ("avg", "max"):
        regions = Fed(boxes[:100]), indices((100,), 1)
        yield case(
            "RoiAlign", mode, small, *regions, opset=21, mode=mode, output_height=7, output_width=7, sampling_ratio=2
        )
    regions_of_image = Fed(np.pad(np.round(boxes[:100]), ((0, 0), (1, 0))))
    yield case("MaxRoiPool", "", small, regions_of_image, opset=21, pooled_shape=[4, 4])
    yield case(
        "NonMaxSuppression", "80 classes", Fed(boxes[None]), Drawn((1, 80, 8400), low=0, high=1), [100], [0.5], [0.99]
    )
    yield case("NonMaxSuppression", "the best 100", Fed(boxes[None]), Drawn((1, 1, 8400)), [100], [0.5])
    yield case("NonMaxSuppression", "all", Fed(boxes[None, :2000]), Drawn((1, 1, 2000)), [2000], [0.5])


def movement_cases() -> Iterator[Case]:
    x = Drawn(MAP)
    yield case("Identity", "", x)
    yield case("Dropout", "", x)
    yield case("Reshape", "", x, [64, -1])
    yield case("Flatten", "", x)
    yield case("Squeeze", "", x, [0])
    yield case("Unsqueeze", "", x, [0])
    yield case("Shape", "", x)
    yield case("Size", "", x)
    yield case("Constant", "", value=numpy_helper.from_array(np.ones((256, 256), np.float32)))
    yield case("ConstantOfShape", "", Fed(np.array(MAP)))
    yield case("EyeLike", "", Drawn(MATRIX))
    yield case("Range", "", 0, Fed(np.array(200_000)), 1)
    yield case("OneHot", "", indices((512,), 1000), 1000, [0.0, 1.0])
    for dtype in ("float32", "int64", "uint8"):
        yield case("Transpose", dtype, numbers(dtype))
    yield case("Transpose", "heads", Drawn((1, 512, 12, 64)), perm=[0, 2, 1, 3])
    yield case("Transpose", "uint8 pixels to planes", numbers("uint8", (1, 480, 640, 3)), perm=[0, 3, 1, 2])
    yield case("Concat", "channels", x, x, axis=1)
    yield case("Concat", "pairs", Drawn((200_000, 1)), Drawn((200_000, 1)), axis=1)
    yield case("Split", "", Drawn(TOKENS), outputs=3, axis=2, num_outputs=3)
    yield case("Slice", "", x, [8, 8], [-8, -8], [2, 3])
    yield case("Slice", "every other", x, [0, 0], [96, 96], [2, 3], [2, 2])
    yield case("Expand", "", Drawn((1, 64, 1, 1)), list(MAP))
    yield case("Tile", "", Drawn((128, 256)), [4, 4])
    yield case("DepthToSpace", "", x, blocksize=2, mode="CRD")
    yield case("SpaceToDepth", "", x, blocksize=2)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", mode, x, [0, 0, 2, 2] * 2, mode=mode)
    yield case("CenterCropPad", "", x, [80, 112], axes=[2, 3])
    yield case("Trilu", "", Drawn(MATRIX))
    yield case("ReverseSequence", "", Drawn((128, 16, 256)), Drawn((16,), "int64", 1, 128))
    yield case("TensorScatter", "", Drawn((1, 8, 1024, 64)), Drawn((1, 8, 1, 64)), indices((1,), 1000), opset=24)
    yield case("Gather", "embeddings", weights(10_000, 384), indices((1, 512), 10_000))
    for dtype in ("float32", "int64"):
        yield case("Gather", f"{dtype} columns", numbers(dtype), indices((512,), 1024), axis=1)
        yield case("GatherElements", dtype, numbers(dtype), indices(MATRIX, 1024), axis=1)
    yield case("GatherND", "rows", Drawn((64, 128, 256)), indices((2000, 2), 64))
    yield case("GatherND", "elements", Drawn(MATRIX), indices((100_000, 2), 512))

    # No place is written twice, since the order of the writes is not defined.
    random = np.random.default_rng(0)
    columns = Fed(random.permuted(np.tile(np.arange(1024), (512, 1)), axis=1)[:, :256].copy())
    points = Fed(np.stack(np.unravel_index(random.permutation(512 * 1024)[:100_000], MATRIX), axis=1))
    yield case("Scatter", "", Drawn(MATRIX), columns, Drawn((512, 256)), opset=10, axis=1)
    for reduction in ("none", "add"):
        yield case("ScatterElements", reduction, Drawn(MATRIX), columns, Drawn((512, 256)), axis=1, reduction=reduction)
        rows = Fed(random.permutation(512)[:128, None])
        yield case("ScatterND", f"rows, {reduction}", Drawn(MATRIX), rows, Drawn((128, 1024)), reduction=reduction)
    yield case("ScatterND", "elements", Drawn(MATRIX), points, Drawn((100_000,)))
    yield case("NonZero", "bool", Drawn(MATRIX, "bool"))
    yield case("NonZero", "sparse float32", Fed((random.random(MATRIX) < 0.01).astype(np.float32)))
    yield case("Compress", "rows", Drawn(MATRIX), Drawn((512,), "bool"), axis=0)
    yield case("Compress", "elements", Drawn((200_000,)), Drawn((200_000,), "bool"))
    yield case("Unique", "", indices((20_000,), 1000), outputs=4)


def quantized_cases() -> Iterator[Case]:
    def unsigned(*shape: int) -> Drawn:
        return Drawn(shape, "uint8", 0, 256)

    def signed(*shape: int) -> Drawn:
        return weights(*shape, low=-60, high=60, dtype="int8")

    grid = 0.02, np.uint8(128)
    weight_grid = 0.002, np.int8(0)
    scales = weights(64, low=0.01, high=0.03)
    rounding = (
        case("QuantizeLinear", "", Drawn(MAP), *grid),
        case("QuantizeLinear", "by channel", Drawn(MAP), scales, signed(64)),
        case("DynamicQuantizeLinear", "", Drawn(TOKENS), outputs=3),
        case("QLinearMatMul", "", unsigned(128, 768), *grid, signed(768, 768), *weight_grid, 0.1, np.uint8(128)),
        case("QLinearConv", "", unsigned(1, 64, 56, 56), *grid, signed(64, 64, 3, 3), *weight_grid, 0.1, np.uint8(128)),
    )
    yield from (replace(each, tolerance=1e-3, opset=21) for each in rounding)
    yield case("DequantizeLinear", "", unsigned(*MAP), *grid)
    yield case("DequantizeLinear", "by channel", unsigned(*MAP), scales)
    yield case("MatMulInteger", "", unsigned(128, 768), signed(768, 768), np.uint8(128))
    yield case("ConvInteger", "", unsigned(1, 64, 28, 28), weights(64, 64, 3, 3, low=0, high=99, dtype="uint8"))


def signal_cases() -> Iterator[Case]:
    for length, step, samples in ((512, 160, 80_000), (400, 160, 80_000), (20, 5, 48_000)):
        window = weights(length, low=0, high=1)
        yield case("STFT", f"frames of {length}", Drawn((1, samples, 1)), step, window, length)
    yield case("DFT", "real, 1024", Drawn((128, 1024, 1)), onesided=1)
    yield case("DFT", "complex, 400", Drawn((128, 400, 2)))
    yield case("DFT", "inverse, 16", Drawn((8000, 16, 2)), inverse=1)
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield case(op, "", Fed(np.array(2048)))
    yield case("MelWeightMatrix", "", Fed(np.array(80)), 1024, 16_000, 0.0, 8000.0)


def text_cases() -> Iterator[Case]:
    texts = Drawn((2000,), "string")
    yield case("StringConcat", "", texts, texts)
    yield case("StringSplit", "", texts, outputs=2)
    yield case("StringNormalizer", "", texts, case_change_action="UPPER", stopwords=list(WORDS[:50]), locale="C")
    yield case("RegexFullMatch", "", texts, pattern=r"word\d*5 of[0-3] \w+")
    pool = [*range(500), *np.random.default_rng(0).permutation(1000) % 500]
    grams: dict[str, Any] = {"ngram_counts": [0, 500], "ngram_indexes": list(range(1000)), "pool_int64s": pool}
    lengths: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    yield case("TfIdfVectorizer", "", indices((64, 200), 600), mode="TF", **grams, **lengths)


def random_cases() -> Iterator[Case]:
    draws = (
        *(case(op, "", shape=[256, 512]) for op in ("RandomNormal", "RandomUniform")),
        *(case(op, "", Drawn((256, 512))) for op in ("RandomNormalLike", "RandomUniformLike")),
        case("Bernoulli", "", Drawn((256, 512), low=0, high=1)),
        case("Multinomial", "", Drawn((64, 4000)), sample_size=400),
        case("Dropout", "training", Drawn((256, 512)), 0.1, np.True_),
    )
    yield from (replace(each, is_random=True, tolerance=0.03, opset=21) for each in draws)


def control_cases() -> Iterator[Case]:
    def of_graph(op: str, variant: str, graph: str, *operands: Operand) -> Case:
        return Case(op, variant, operands, graph=graph)

    flag = Fed(np.array(True))
    yield of_graph(
        "If",
        "",
        """g (bool x0, float[64, 256] x1) => (float[64, 256] y) {
          y = If(x0) <then_branch = a () => (float[64, 256] p) { p = Relu(x1) },
                      else_branch = b () => (float[64, 256] q) { q = Neg(x1) }> }""",
        flag,
        Drawn((64, 256)),
    )
    yield of_graph(
        "Loop",
        "1,000 trips",
        """g (int64 x0, bool x1, float[16] x2) => (float[16] y) {
          y = Loop(x0, x1, x2) <body = b (int64 i, bool go, float[16] sum) => (bool on, float[16] next) {
            on = Identity(go)
            next = Add(sum, x2) }> }""",
        *(Fed(np.array(1000)), flag, Drawn((16,))),
    )
    yield of_graph(
        "Scan",
        "1,000 steps",
        """g (float[16] x0, float[1000, 16] x1) => (float[16] y, float[1000, 16] sums) {
          y, sums = Scan(x0, x1) <num_scan_inputs = 1,
            body = b (float[16] sum, float[16] row) => (float[16] next, float[16] kept) {
              next = Add(sum, row)
              kept = Identity(next) }> }""",
        *(Drawn((16,)), Drawn((1000, 16))),
    )
    yield of_graph(
        "SequenceInsert",
        "10,000 times in a Loop",
        """g (int64 x0, bool x1, float[16] x2) => (float[n] y) {
          empty = SequenceEmpty()
          all = Loop(x0, x1, empty) <body = b (int64 i, bool go, seq(float[16]) s) => (bool on, seq(float[16]) t) {
            on = Identity(go)
            t = SequenceInsert(s, x2) }>
          y = ConcatFromSequence<axis = 0>(all) }""",
        *(Fed(np.array(10_000)), flag, Drawn((16,))),
    )
    yield of_graph(
        "LSTM",
        "after an If whose branches differ in rank",
        """g (bool x0, float[100, 128] x1) => (float[100, 1, 1, 128] y) {
          x = If(x0) <then_branch = a () => (p) { p = Unsqueeze(x1, x4) },
                      else_branch = b () => (q) { q = Identity(x1) }>
          y = LSTM<hidden_size = 128>(x, x2, x3) }""",
        *(flag, Drawn((100, 128)), weights(1, 512, 128), weights(1, 512, 128), [1]),
    )
    # A sequence or an optional is made and used up within the graph, so that Python's lists play no part.
    split = "s = SplitToSequence(x0)"
    join = "y = ConcatFromSequence<axis = 0>(t)"
    rectify = "b (float[1, 1024] p) => (float[1, 1024] q) { q = Relu(p) }"
    for op, nodes in {
        "SplitToSequence": f"t = SplitToSequence<axis = 1>(x0, x2) {join}",
        "ConcatFromSequence": f"t = SplitToSequence(x0) {join}",
        "SequenceConstruct": f"t = SequenceConstruct(x0, x0, x0) {join}",
        "SequenceEmpty": f"s = SequenceEmpty() t = SequenceInsert(s, x0) {join}",
        "SequenceInsert": f"{split} row = SequenceAt(s, x1) t = SequenceInsert(s, row, x1) {join}",
        "SequenceErase": f"{split} t = SequenceErase(s, x1) {join}",
        "SequenceAt": f"{split} y = SequenceAt(s, x1)",
        "SequenceLength": f"{split} y = SequenceLength(s)",
        "SequenceMap": f"{split} t = SequenceMap(s) <body = {rectify}> {join}",
        "Optional": "o = Optional(x0) y = OptionalGetElement(o)",
        "OptionalGetElement": "y = OptionalGetElement(x0)",
        "OptionalHasElement": "o = Optional(x0) y = OptionalHasElement(o)",
    }.items():
        graph = f"g (float[128, 1024] x0, int64 x1) => (y) {{ {nodes} }}"
        yield of_graph(op, "", graph, Drawn((128, 1024)), Fed(np.array(5)), 64)


def all_cases() -> list[Case]:
    families = (
        *(unary_cases, binary_cases, reduction_cases, product_cases, image_cases, movement_cases),
        *(quantized_cases, signal_cases, text_cases, random_cases, control_cases),
    )
    return sorted((each for family in families for each in family()), key=lambda each: each.op)
