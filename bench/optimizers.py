#!/usr/bin/env python3
"""Compare `tindra optimize` with onnxsim and onnxslim: nodes left, time taken, file size, and whether it is right.

Each optimiser runs in a process of its own, from file to file, with its own comparison switched off. The time leaves
out Python's start and the imports. The result is then run in onnxruntime on each of the workload's test data sets.
The exit status is 1 if Tindra fails or its result is wrong.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from catalog import TOLERANCE, default_folder, read_tensors, relative_error
from results import markdown, number
from suite import processor

DEFAULT_NAMES = ("swinir", "minilm", "vit_b16", "zoo_densenet121", "zoo_inception_v2", "conv_bn")

# By module: how it turns one file into another.
OPTIMIZERS: dict[str, Callable[[Any, str, str], object]] = {
    "tindra": lambda module, source, target: module.optimize(source, target, compare=False),
    "onnxsim": lambda module, source, target: onnx.save(module.simplify(source)[0], target),
    "onnxslim": lambda module, source, target: module.slim(source, target),
}


def timed(optimizer: str, source: Path, target: Path) -> float:
    module = importlib.import_module(optimizer)
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):  # Standard output is for the table.
        OPTIMIZERS[optimizer](module, str(source), str(target))
    return time.perf_counter() - start


def worst_error(model: Path, workload: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    errors: list[float] = []
    for case in sorted(workload.glob("test_data_set_*")):
        expected = read_tensors(case, "output")
        errors += map(relative_error, session.run(list(expected), read_tensors(case, "input")), expected.values())
    return max(errors)


def size_cells(model: Path) -> list[str]:
    return [f"{len(onnx.load(model).graph.node):,}", number(model.stat().st_size / 1e6)]


def measure(optimizer: str, workload: Path, timeout: float) -> tuple[list[str], bool]:
    """The table's cells, and whether the result is right."""
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        target = Path(folder) / "model.onnx"
        try:
            seconds = pool.apply_async(timed, (optimizer, workload / "model.onnx", target)).get(timeout)
            error = worst_error(target, workload)
        except multiprocessing.TimeoutError:
            return ["", "", f"over {timeout:g}", ""], False
        except Exception as failure:  # The optimisers and onnxruntime have no other base in common.
            print(f"{optimizer} on {workload.name}: {failure}", file=sys.stderr)
            return ["", "", "failed", ""], False
        return [*size_cells(target), number(seconds), f"{error:.0e}"], error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=DEFAULT_NAMES, help="default: %(default)s")
    parser.add_argument("--workloads", type=Path, default=default_folder(), help="where make.py wrote them")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one optimiser on one model")
    args = parser.parse_args()
    if missing := [name for name in args.names if not (args.workloads / name / "model.onnx").exists()]:
        parser.error(f"{args.workloads} lacks {', '.join(missing)}; run bench/make.py {args.workloads}")
    versions = ", ".join(f"{name} {importlib.import_module(name).__version__}" for name in OPTIMIZERS)

    rows, all_right = [], True
    for name in args.names:
        rows.append([name, "original", *size_cells(args.workloads / name / "model.onnx"), "", ""])
        for optimizer in OPTIMIZERS:
            print(f"{optimizer} on {name}", file=sys.stderr, flush=True)
            cells, is_right = measure(optimizer, args.workloads / name, args.timeout)
            rows.append(["", optimizer, *cells])
            all_right &= is_right or optimizer != "tindra"
    print(f"{processor()}. {versions}.\n")
    print(markdown(["Workload", "Optimiser", "Nodes", "File, MB", "Time, s", "Error"], rows))
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
