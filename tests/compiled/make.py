#!/usr/bin/env python3
"""Write the sample file of the current .tindra format, with inputs and the answer that onnx's own evaluator gives.

Run it once, when a format version is introduced. Samples that exist are never written again: they stand for the
files that users have, which every later release must open.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx.reference import ReferenceEvaluator

GRAPH = """
<ir_version: 10, opset_import: ["": 20], producer_name: "tindra tests", metadata_props: ["purpose": "format sample"]>
sample (float[n, 4, h, w] image, bool negate, float gain) => (float[n, 3] scores, string[n] label) {
    [conv] features = Conv <pads = [1, 1, 1, 1]> (image, filters, bias)
    [relu] active = Relu(features)
    size = Shape <end = 2> (active)
    pooled = GlobalAveragePool(active)
    flat = Reshape(pooled, size)
    [dense] raw = MatMul(flat, weights)
    scores = If(negate) <
        then_branch = negated () => (float[n, 3] a) { a = Neg(raw) },
        else_branch = scaled () => (float[n, 3] b) { b = Mul(raw, gain) }
    >
    best = ArgMax <axis = 1, keepdims = 0> (scores)
    label = Gather(names, best)
}
"""


def sample_model() -> onnx.ModelProto:
    random = np.random.default_rng(1)
    initializers = {
        "filters": random.standard_normal((8, 4, 3, 3), np.float32),  # Large enough for the section of weights.
        "bias": random.standard_normal(8, np.float32),
        "weights": random.standard_normal((8, 3), np.float32),
        "gain": np.array(2, np.float32),
        "names": np.array(["ash", "birch", "rönn"], object),
    }
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in initializers.items())
    return model


def main() -> None:
    os.environ["TINDRA_ISA"] = "baseline"  # So that any x86-64 machine can use the prepared form.
    import tindra

    model = sample_model()
    inputs = {"image": np.random.default_rng(2).standard_normal((2, 4, 3, 5), np.float32), "negate": np.array(False)}
    scores, label = ReferenceEvaluator(model).run(None, inputs)
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder) / "sample.tindra"
        version = tindra.compile(model, written).format_version
        path = Path(__file__).with_name(f"version{version}.tindra")
        if path.exists():
            sys.exit(f"{path} exists, and must stay as it is")
        path.write_bytes(written.read_bytes())
    np.savez(path.with_suffix(".inputs.npz"), **inputs)
    np.savez(path.with_suffix(".outputs.npz"), scores=scores, label=label.astype(str))


if __name__ == "__main__":
    main()
