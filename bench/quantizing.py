#!/usr/bin/env python3
"""Quantise pretrained models with Tindra and with onnxruntime, and compare the results on fresh input, as Markdown.

Both quantisers get the same samples. Every result then runs in both engines, on photos or text that neither saw, and
is held against the float32 original's first output.
"""

import argparse
import logging
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import quantizing_inputs
import tindra
from catalog import Array
from compare import import_engine
from quantizing_inputs import Stack
from real import open_on
from results import markdown, number
from tindra import _native
from tindra._arguments import input_options, model_source

ENGINES = ("tindra", "onnxruntime")
Peer = Callable[[Path, Path, Stack], None]
"""Quantises the first file into the second."""


def each_sample(stack: Stack) -> Iterator[Stack]:
    for index in range(len(next(iter(stack.values())))):
        yield {name: array[index : index + 1] for name, array in stack.items()}


def static(source: Path, result: Path, given: Stack, tuned: bool = False) -> None:
    from onnxruntime import quantization

    samples = each_sample(given)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quant_pre_process(source, result, skip_symbolic_shape=True)
    quantization.quantize_static(result, result, reader, **(options if tuned else {}))


def dynamic(source: Path, result: Path, _given: Stack, tuned: bool = False) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(onnx.load(source), result, per_channel=tuned, reduce_range=tuned)


def four_bits(source: Path, result: Path, _given: Stack, **options: object) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(result), False)


@dataclass(frozen=True)
class Case:
    load: Callable[[], tuple[Path, Stack, Stack]]
    to: str
    min_cosine: float
    peers: dict[str, Peer]
    """onnxruntime's quantiser, first with its defaults."""


STATIC: dict[str, Peer] = {"default": static, "7 bits by channel": partial(static, tuned=True)}
DYNAMIC: dict[str, Peer] = {"default": dynamic, "7 bits by channel": partial(dynamic, tuned=True)}
FOUR_BITS: dict[str, Peer] = {"default": four_bits, "blocks of 32": partial(four_bits, block_size=32)}
SMOLLM = partial(quantizing_inputs.decoder, "smollm2")
CASES = {
    "resnet50": Case(quantizing_inputs.resnet50, "int8", 0.99, STATIC),
    "minilm": Case(quantizing_inputs.minilm, "int8", 0.995, DYNAMIC),
    "distilbert": Case(quantizing_inputs.distilbert, "int8", 0.995, DYNAMIC),
    "smollm2": Case(SMOLLM, "int8", 0.999, {"default": dynamic}),
    "smollm2_int4": Case(SMOLLM, "int4", 0.99, FOUR_BITS),
}


@dataclass
class Closeness:
    """Over all samples together, as `tindra quantize` and `tindra verify` define it."""

    products: Array
    rows: int = 0
    agreeing: int = 0

    def add(self, got: Array, expected: Array) -> None:
        pair = np.stack([got.ravel(), expected.ravel()]).astype(np.float64)
        self.products += pair @ pair.T
        self.rows += got.size // got.shape[-1]
        self.agreeing += int((got.argmax(-1) == expected.argmax(-1)).sum())

    @property
    def cosine(self) -> float:
        return float(self.products[0, 1] / np.sqrt(self.products[0, 0] * self.products[1, 1]))


def closeness_on(fresh: Stack, original: Path, results: dict[str, Path]) -> dict[tuple[str, str], Closeness]:
    """By result and engine."""
    reference = open_on("onnxruntime", original)
    sessions = {(label, engine): open_on(engine, path) for label, path in results.items() for engine in ENGINES}
    figures = {key: Closeness(np.zeros((2, 2))) for key in sessions}
    first = [reference.get_outputs()[0].name]
    # A decoder also takes a mask, positions and an empty cache, which are the same for every sample.
    others = _native.make_inputs(model_source(original), input_options(next(each_sample(fresh)), None, None, 0))
    for sample in each_sample(fresh):
        feed = others | sample
        (expected,) = reference.run(first, feed)
        for key, session in sessions.items():
            figures[key].add(session.run(first, feed)[0], expected)
    return figures


@dataclass
class Outcome:
    report: tindra.QuantizeReport
    processor_seconds: float
    sizes: dict[str, int]
    closeness: dict[tuple[str, str], Closeness]


def run_case(case: Case, folder: Path, with_peers: bool = True) -> Outcome:
    """Tindra's result has the label "tindra"."""
    original, given, fresh = case.load()
    results = {"tindra": folder / "tindra.onnx"}
    start = time.process_time()
    report = tindra.quantize(original, results["tindra"], to=case.to, data=given, min_cosine=case.min_cosine, threads=2)
    spent = time.process_time() - start
    import_engine("onnxruntime")
    for index, (label, peer) in enumerate(case.peers.items() if with_peers else ()):
        results[label] = folder / f"peer{index}.onnx"
        peer(original, results[label], given)
    sizes = {label: path.stat().st_size for label, path in results.items()}
    return Outcome(report, spent, sizes, closeness_on(fresh, original, results))


def accuracy_rows(name: str, outcome: Outcome) -> Iterator[list[str]]:
    for label, size in outcome.sizes.items():
        figures = [outcome.closeness[label, engine] for engine in ENGINES]
        has_classes = outcome.report.outputs[0].top1 is not None
        yield [
            name,
            "Tindra" if label == "tindra" else f"onnxruntime, {label}",
            number(size / 1e6),
            " / ".join(f"{each.cosine:.4f}" for each in figures),
            " / ".join(f"{each.agreeing / each.rows:.1%}" for each in figures) if has_classes else "",
        ]


def cost_row(name: str, outcome: Outcome) -> list[str]:
    report = outcome.report
    return [
        name,
        ", ".join(f"{count} {form}" for form, count in report.forms.items()),
        f"{report.budget.min_cosine}",
        f"{report.before.bytes / report.after.bytes:.2f}x",
        f"{report.before.median_seconds / report.after.median_seconds:.2f}x",
        f"{report.seconds:.0f} / {outcome.processor_seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--no-peers", action="store_true", help="leave out onnxruntime's quantiser")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in CASES]:
        parser.error(f"no case is named {unknown[0]}; choose from {', '.join(CASES)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    accuracy, costs = [], []
    for name in args.names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_case(CASES[name], Path(folder), not args.no_peers)
        print(f"{name}\n{outcome.report}\n", file=sys.stderr, flush=True)
        accuracy += list(accuracy_rows(name, outcome))
        costs.append(cost_row(name, outcome))
    print(markdown(["Model", "Quantiser", "MB", "Cosine", "Top-1"], accuracy), end="\n\n")
    print(markdown(["Model", "Layers", "Least cosine", "Smaller", "Faster", "Seconds, wall / processor"], costs))


if __name__ == "__main__":
    main()
