#!/usr/bin/env python3
"""Measure what large and dynamic models cost besides their runs, beside onnxruntime.

Three tables: loading swinir from ONNX and from a .tindra file, meeting a new input shape, and memory over many
different shapes. Each measurement is a fresh process, by compare.py's method.
"""

import argparse
import itertools
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from catalog import TOLERANCE, Array, default_folder
from compare import EngineError, Figures, add_method_flags, import_engine, memory_mb, open_session, side_by_side
from results import markdown, number
from suite import processor

ENGINES = ("tindra", "onnxruntime")

# The sizes that each workload's two dynamic axes may take.
AXES = {"minilm": (range(1, 65), range(2, 129)), "swinir": (range(9, 65), range(9, 65))}

# How many shapes run twice, to see what their first run costs beyond the second.
REPEATED_SHAPES = 21


def inputs_of(name: str, a: int, b: int) -> dict[str, Array]:
    if name == "minilm":
        return {"ids": np.ones((a, b), np.int64), "mask": np.ones((a, b), np.int64)}
    return {"input": np.full((1, 3, a, b), 0.5, np.float32)}


def different_sizes(name: str, count: int) -> list[tuple[int, int]]:
    """The smallest ones, shuffled. The largest of them comes first, so that later growth is not the tensors'."""
    *others, largest = sorted(itertools.product(*AXES[name]), key=math.prod)[:count]
    random.Random(0).shuffle(others)
    return [largest, *others]


def measure_shapes(engine: str, workload: Path, threads: int, count: int) -> Figures:
    module = import_engine(engine)
    before = memory_mb("VmRSS")
    run = open_session(module, workload, threads)

    def milliseconds(inputs: dict[str, Array]) -> float:
        start = time.perf_counter()
        run(inputs)
        return 1e3 * (time.perf_counter() - start)

    resident, extra = [], []
    for index, sizes in enumerate(different_sizes(workload.name, count)):
        inputs = inputs_of(workload.name, *sizes)
        first = milliseconds(inputs)
        if 0 < index <= REPEATED_SHAPES:
            extra.append(first - milliseconds(inputs))
        resident.append(memory_mb("VmRSS") - before)
    figures = {"extra_ms": statistics.median(extra), "first_mb": resident[0], "half_mb": resident[count // 2 - 1]}
    figures["last_mb"] = resident[-1]
    if engine == "tindra":
        report = module.bench(
            workload / "model.onnx", inputs=workload / "test_data_set_0", threads=threads, time_limit=0.1
        )
        figures["bind_ms"] = 1e3 * report.results[0].bind_seconds
    return figures


def in_fresh_process(engine: str, name: str, args: argparse.Namespace) -> Figures:
    command = [sys.executable, __file__, "--one", engine, name, f"--workloads={args.workloads}"]
    command += [f"--threads={args.threads}", f"--shapes={args.shapes}"]
    child = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if child.returncode != 0:
        raise EngineError(f"{engine} failed on {name} with status {child.returncode}")
    figures: Figures = json.loads(child.stdout.splitlines()[-1])
    return figures


def load_table(args: argparse.Namespace) -> str:
    workload = args.workloads / "swinir"
    method = (0, args.threads, args.rounds, args.seconds)
    rows = {f"{engine}, ONNX": f for engine, f in side_by_side(workload, list(ENGINES), *method).items()}
    with tempfile.TemporaryDirectory() as folder:
        # Tindra tells the formats apart by content, so the compiled file can stand in for the model.
        import_engine("tindra").compile(workload / "model.onnx", Path(folder) / "model.onnx")
        (Path(folder) / "test_data_set_0").symlink_to((workload / "test_data_set_0").resolve())
        rows["tindra, .tindra"] = side_by_side(Path(folder), ["tindra"], *method)["tindra"]
    for label, figures in rows.items():
        if figures["error"] > TOLERANCE:
            raise EngineError(f"{label} is wrong on swinir, by {figures['error']:.1e}")
    peer = rows["onnxruntime, ONNX"]["load_ms"]
    return markdown(
        ["swinir", "Load, ms", "Times as fast as onnxruntime", "First result, ms"],
        [[label, *map(number, (f["load_ms"], peer / f["load_ms"], f["first_result_ms"]))] for label, f in rows.items()],
    )


def shape_tables(args: argparse.Namespace) -> str:
    rows = {f"{name}, {engine}": in_fresh_process(engine, name, args) for name in AXES for engine in ENGINES}
    new_shape = markdown(
        ["A new shape", "Bind at the workload's size, ms", "First run less the second, at small sizes, ms"],
        [[label, number(f["bind_ms"]) if "bind_ms" in f else "", f"{f['extra_ms']:.2f}"] for label, f in rows.items()],
    )
    memory = markdown(
        ["Resident memory, MB", "After 1 shape", f"After {args.shapes // 2:,}", f"After {args.shapes:,}"],
        [[label, *(number(f[key]) for key in ("first_mb", "half_mb", "last_mb"))] for label, f in rows.items()],
    )
    return f"{new_shape}\n\n{memory}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", type=Path, default=default_folder(), help="where make.py wrote them")
    parser.add_argument("--shapes", type=int, default=1000, help="how many different shapes each model runs")
    parser.add_argument("--only", choices=("load", "shapes"), help="leave out the other tables")
    add_method_flags(parser)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    most_shapes = min(len(a) * len(b) for a, b in AXES.values())
    if not 2 <= args.shapes <= most_shapes:
        parser.error(f"--shapes must be from 2 to {most_shapes}")
    for name in AXES:
        if not (args.workloads / name / "model.onnx").is_file():
            parser.error(f"{args.workloads} has no {name}; make.py writes the workloads")
    if args.one:
        print(json.dumps(measure_shapes(args.one[0], args.workloads / args.one[1], args.threads, args.shapes)))
        return
    versions = ", ".join(f"{engine} {import_engine(engine).__version__}" for engine in ENGINES)
    print(f"{processor()}; {args.threads} threads; {versions}", flush=True)
    for name, table in ("load", load_table), ("shapes", shape_tables):
        if args.only in (None, name):
            print(f"\n{table(args)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except EngineError as error:
        sys.exit(str(error))
