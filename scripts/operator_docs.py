#!/usr/bin/env python3
"""Write docs/operators.md from the registry of the tindra module on the path."""

import argparse
from pathlib import Path

from tindra import _native

PAGE = """\
# Operators

<!-- Written by scripts/operator_docs.py. -->

Tindra runs {count} operators of ONNX's default domain, each with the semantics of the opset that the model imports, up
to opset {newest}. Every one has a reference implementation, which takes all its element types, computes in float64 or
int64 and rounds once. `make test` runs ONNX's conformance suite on them, and compares each signature with `onnx.defs`.

## Refused

A model that needs one of these gets an error that names it.

- ImageDecoder and RegexFullMatch.
- The domains `ai.onnx.ml`, `ai.onnx.preview` and `ai.onnx.preview.training`, and vendors' own domains. Of what
  onnxruntime's quantiser writes in `com.microsoft`, these do run: QGemm, QLinearAdd, QLinearMul, QLinearConcat,
  QLinearAveragePool, QLinearGlobalAveragePool, QLinearLeakyRelu, QLinearSigmoid, QLinearSoftmax, and
  DynamicQuantizeLSTM, whose activations stay floats.
- BatchNormalization's outputs `saved_mean` and `saved_var`, from before opset 14.
- Changing or ignoring the case of text that is not ASCII, in StringNormalizer.
- Interpolating strings or complex numbers, in Resize and GridSample.

## Where the specification leaves room

| Operator | What Tindra does |
|---|---|
| Max, Min, their reductions, MaxPool | An extreme over a NaN is NaN. |
| Pools | Padding as wide as the window is an error. With `ceil_mode`, no window starts past the input. |
| QuantizeLinear | NaN becomes the zero point of an integer type. |
| Gemm | C is not read when `beta` is 0. |
| Resize | A size times a scale is rounded to float32 before it is rounded down, so 10 x 0.7 is 7. |
| Resize | With `align_corners` and scales, the last corner is at that product, even if it is a fraction. |
| Resize | Interpolated integers are rounded to nearest and saturate. |
| GridSample | Padding works as in PyTorch. |
| Attention | A query whose keys are all masked out gives NaN. |
| RNN, GRU, LSTM | A sequence of length 0 ends in its initial state. |
| Loop | With a trip count and no `cond` input, the body's condition is ignored. |
| Loop, Scan | If the body never runs, a stacked output has the size 0 wherever its size is unknown. |
| Random operators, Dropout | The values differ from other engines', even with a seed. |

## Supported

Inputs and outputs are those of opset {newest}. `?` marks an optional one, and `...` one that may repeat.

| Operator | From opset | Inputs | Outputs | Attributes |
|---|--:|---|---|---|
{rows}
"""


def listed(operands: list[tuple[str, bool, bool]]) -> str:
    return ", ".join(name + "?" * optional + "..." * repeats for name, optional, repeats in operands)


def render() -> str:
    newest = _native.newest_opset()
    since = {name: opset for opset in range(newest, 0, -1) for name in _native.operator_signatures(opset)}
    rows = [
        f"| {name} | {since[name]} | {listed(inputs)} | {listed(outputs)} | {', '.join(sorted(attributes))} |"
        for name, (inputs, outputs, attributes) in sorted(_native.operator_signatures(newest).items())
    ]
    return PAGE.format(count=len(rows), newest=newest, rows="\n".join(rows))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    (Path(__file__).parents[1] / "docs" / "operators.md").write_text(render(), encoding="utf-8")
