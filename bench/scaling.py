#!/usr/bin/env python3
"""Time the loading of generated graphs, deep and wide, at two sizes, to show how it grows with the number of nodes.

Each time is the best of several loads in one process. Ten times the nodes should take at most fifteen times as long.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tindra
from results import markdown, number
from suite import processor


class Builder:
    """A graph on the input "x", of shape [n, 4, 4, 4]."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], name=f"n{len(self.nodes)}", **attributes))
        return output

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.99, 1.01, shape).astype(np.float32))

    def save(self, output: str, path: Path) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 4, 4, 4])
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "scaling", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


Step = Callable[[Builder, str], str]
Shape = Callable[[Builder, int], str]


def deep(step: Step, start: Step = lambda _, x: x) -> Shape:
    def build(g: Builder, nodes: int) -> str:
        y = start(g, "x")
        while len(g.nodes) < nodes:
            y = step(g, y)
        return y

    return build


def wide(step: Step) -> Shape:
    """Every branch reads the input, and one Concat reads every branch."""

    def build(g: Builder, nodes: int) -> str:
        branches = []
        while len(g.nodes) < nodes:
            branches.append(step(g, "x"))
        return g.op("Concat", *branches, axis=1)

    return build


def conv(g: Builder, x: str) -> str:
    return g.op("Conv", x, g.weights(4, 4, 1, 1))


def scale(g: Builder, x: str) -> str:
    return g.op("Mul", x, g.weights(4, 1, 1))


def reshape_by_own_shape(g: Builder, x: str) -> str:
    batch = g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), g.constant(0)), g.constant([0]))
    return g.op("Tanh", g.op("Reshape", x, g.op("Concat", batch, g.constant([4, 4, 4]), axis=0)))


GRAPHS: dict[str, Shape] = {
    "deep-elementwise": deep(lambda g, x: g.op("Tanh", scale(g, x))),
    "deep-residual": deep(lambda g, x: g.op("Add", x, g.op("Softmax", x))),
    "deep-conv": deep(lambda g, x: g.op("Relu", scale(g, conv(g, x)))),
    "deep-affine": deep(scale, start=conv),
    "deep-transpose": deep(lambda g, x: g.op("Transpose", x, perm=[0, 2, 3, 1])),
    "deep-no-op": deep(lambda g, x: g.op("Dropout", g.op("Identity", x))),
    "deep-shapes": deep(reshape_by_own_shape),
    "wide-distinct": wide(scale),
    "wide-equal": wide(lambda g, x: g.op("Relu", x)),
    "wide-conv": wide(lambda g, x: scale(g, conv(g, x))),
}


def load_seconds(shape: Shape, nodes: int, repeats: int) -> float:
    g = Builder()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        g.save(shape(g, nodes), path)
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            session = tindra.InferenceSession(path)
            times.append(time.perf_counter() - start)
            del session
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="GRAPH", help=f"default: {', '.join(GRAPHS)}")
    parser.add_argument(
        "--nodes", type=int, default=20_000, help="of the smaller size; the larger has ten times as many"
    )
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.names) - set(GRAPHS):
        parser.error(f"there is no graph named {', '.join(sorted(unknown))}")
    if args.nodes < 1 or args.repeats < 1:
        parser.error("--nodes and --repeats must be at least 1")

    sizes = (args.nodes, 10 * args.nodes)
    rows = []
    for name in args.names or GRAPHS:
        print(f"timing {name}", file=sys.stderr, flush=True)
        small, large = (load_seconds(GRAPHS[name], nodes, args.repeats) for nodes in sizes)
        rows.append([name, number(small * 1e3), number(large * 1e3), f"{large / small:.1f}x"])
    print(f"{processor()}.\n")
    print(markdown(["Graph", *(f"{nodes:,} nodes, ms" for nodes in sizes), "Growth"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
