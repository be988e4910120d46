#!/usr/bin/env python3
"""Time the models that classical_models.py wrote beside onnxruntime, through Python, and compare their answers.

Each engine has a fresh process in each round, and they take turns. A time is the median of a round's runs, and the
best of the rounds. Runs of one row go through the table, so that no branch is learnt.
"""

import argparse
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare import import_engine
from results import markdown, number

ENGINES = ("tindra", "onnxruntime")


class Measured(NamedTuple):
    load_ms: float  # Up to the first row's result.
    table_ms: float
    row_us: float
    labels: NDArray[Any] | None
    scores: NDArray[Any]


def as_matrix(output: Any) -> NDArray[Any]:
    """A list of maps has a row for each."""
    return np.array([list(row.values()) for row in output]) if isinstance(output, list) else np.asarray(output)


def median_seconds(session: Any, feeds: Iterable[dict[str, Any]], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    for feed in itertools.cycle(feeds):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
        if len(times) >= 3 and start > end:
            break
    return statistics.median(times)


def measure(engine: str, model: Path, threads: int, seconds: float) -> Measured:
    module = import_engine(engine)
    table = np.load(model.with_suffix(".npy"))
    table = table.astype(object) if table.dtype.kind == "U" else table
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    start = time.perf_counter()
    session = module.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    session.run(None, {"X": table[:1]})
    load = time.perf_counter() - start
    *labels, scores = session.run(None, {"X": table})
    return Measured(
        1e3 * load,
        1e3 * median_seconds(session, [{"X": table}], seconds),
        1e6 * median_seconds(session, [{"X": row} for row in table[:, None]], seconds / 2),
        labels[0] if labels else None,
        as_matrix(scores),
    )


def differing_labels(ours: Measured, theirs: Measured) -> str:
    if ours.labels is None:
        return ""
    differ = ours.labels != theirs.labels
    second, first = np.sort(theirs.scores[differ], axis=1)[:, -2:].T
    return f"{differ.sum()} ({(first - second < 1e-5).sum()} ties)" if differ.any() else "0"


def compare(model: Path, threads: int, rounds: int, seconds: float) -> list[str]:
    seen: list[list[Measured]] = [[] for _ in ENGINES]
    for _, (engine, results) in itertools.product(range(rounds), zip(ENGINES, seen, strict=True)):
        with multiprocessing.Pool(1) as fresh:
            results.append(fresh.apply(measure, (engine, model, threads, seconds)))
    cells = [model.stem]
    for figure in ("table_ms", "row_us", "load_ms"):
        ours, theirs = (min(getattr(result, figure) for result in results) for results in seen)
        cells.append(f"{number(ours)} / {number(theirs)} ({theirs / ours:.1f}x)")
    error = np.abs(seen[0][0].scores - seen[1][0].scores).max() / np.abs(seen[1][0].scores).max()
    return [*cells, differing_labels(seen[0][0], seen[1][0]), f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is all in the folder")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="time spent on the whole table in each round")
    args = parser.parse_intermixed_args()
    models = [args.folder / f"{name}.onnx" for name in args.names] or sorted(args.folder.glob("*.onnx"))
    if not models or not all(model.exists() for model in models):
        parser.error(f"{args.folder} lacks a model; classical_models.py writes them")
    header = ["Model", "10,000 rows, ms", "One row, µs", "Load, ms", "Labels that differ", "Largest error"]
    print(f"Cells are {' / '.join(ENGINES)}, with {args.threads} threads.\n")
    print(markdown(header, [compare(model, args.threads, args.rounds, args.seconds) for model in models]))


if __name__ == "__main__":
    main()
