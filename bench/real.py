#!/usr/bin/env python3
"""Error and speed on the models of real_models.py, beside onnxruntime, as Markdown.

The error is against PyTorch for an export, and against onnxruntime for a model that came as ONNX. A model with a
key-value cache is timed over 32 tokens, each with a shape of its own.
"""

import argparse
import os
import pickle
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from catalog import Array, default_folder, relative_error
from compare import import_engine
from results import markdown, number

TOKENS = 32
Case = tuple[Path, dict[str, Array], Sequence[Array]]


def load_case(name: str) -> Case:
    """The model's file, inputs and expected outputs, built on first need."""
    record = default_folder() / "real" / name / "case.pickle"
    if not record.exists():
        from real_models import BUILDERS

        record.parent.mkdir(parents=True, exist_ok=True)
        built = BUILDERS[name](record.parent)
        expected = built.expected or open_on("onnxruntime", built.model).run(None, built.inputs)
        record.with_suffix(".partial").write_bytes(pickle.dumps((built.model, built.inputs, expected)))
        os.replace(record.with_suffix(".partial"), record)
    case: Case = pickle.loads(record.read_bytes())
    return case


def open_on(engine: str, model: Path) -> Any:
    module = import_engine(engine)
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 3
    return module.InferenceSession(str(model), options)


def worst_error(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    return max(relative_error(got, wanted) for got, wanted in zip(outputs, expected, strict=True))


def generate(session: Any, inputs: dict[str, Array]) -> list[int]:
    tokens = []
    for _ in range(TOKENS):
        logits, *past = session.run(None, inputs)
        inputs = {"token": logits.argmax(-1), "position": inputs["position"] + 1}
        inputs |= {f"past.{index}": part for index, part in enumerate(past)}
        tokens.append(int(inputs["token"][0, 0]))
    return tokens


def time_turn(session: Any, inputs: dict[str, Array], seconds: float) -> float:
    time.sleep(0.1)  # The other engine's workers spin for a while.
    runs: list[float] = []
    while sum(runs) < seconds:
        start = time.perf_counter()
        generate(session, inputs) if "past.0" in inputs else session.run(None, inputs)
        runs.append(time.perf_counter() - start)
    return statistics.median(runs) / (TOKENS if "past.0" in inputs else 1)


def measure(name: str, rounds: int, seconds: float) -> list[str]:
    model, inputs, expected = load_case(name)
    sessions = [open_on(engine, model) for engine in ("tindra", "onnxruntime")]
    error = worst_error(sessions[0].run(None, inputs), expected)
    sessions[1].run(None, inputs)
    turns = [[time_turn(session, inputs, seconds) for session in sessions] for _ in range(rounds)]
    ours, theirs = (sorted(times)[rounds // 4] for times in zip(*turns, strict=True))
    return [name, f"{error:.0e}", number(1e3 * ours), number(1e3 * theirs), f"{theirs / ours:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each engine in each round")
    args = parser.parse_args()
    if not args.names:
        from real_models import BUILDERS

        args.names = list(BUILDERS)
    rows = []
    for name in args.names:
        print(f"timing {name}", file=sys.stderr, flush=True)
        rows.append(measure(name, args.rounds, args.seconds))
    print(markdown(["Model", "Error", "Tindra, ms", "onnxruntime, ms", "Speed-up"], rows))


if __name__ == "__main__":
    main()
