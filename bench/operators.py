#!/usr/bin/env python3
"""Time each of ONNX's operators alone beside onnxruntime, and check that the answers agree.

The engines take turns in one process. Each turn opens a session of its own and closes it, so that no idle thread of one
engine spins during the other's turn. A figure is the lowest of the turns' medians, and includes Python's call.
The status is 1 if an operator has no case, if answers differ, or if Tindra takes more than twice as long.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from catalog import Array, relative_error
from compare import import_engine
from operator_cases import Case, all_cases

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operator-speed.md"
MARK = "<!-- The rest is written by bench/operators.py. -->"
SLOWEST_ALLOWED = 2.0
DOUBTFUL = 1.25  # Above this ratio both engines get up to four times the turns, since a busy moment can cause it.
# It opens these, and then takes their bytes for floats and fails.
FAILING_IN_ONNXRUNTIME = ("Resize uint8 cubic, shrinking", "Resize uint8 cubic, enlarging")


@dataclass
class Timing:
    name: str
    ours: float  # In seconds.
    theirs: float | None  # None where onnxruntime has no kernel.
    agrees: bool = True

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.theirs else 0


def supported_operators() -> set[str]:
    from tindra import _native

    return set(_native.operator_signatures(_native.newest_opset()))


def operators_without_case(cases: Iterable[Case]) -> list[str]:
    return sorted(supported_operators() - {case.op for case in cases})


def open_model(engine: ModuleType, model: bytes, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return engine.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def has_kernel(onnxruntime: ModuleType, case: Case, model: bytes) -> bool:
    if case.name in FAILING_IN_ONNXRUNTIME:
        return False
    try:
        open_model(onnxruntime, model, 1)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return False
    return True


def take_turn(session: Any, feeds: dict[str, Array], seconds: float) -> tuple[float, Sequence[Array]]:
    """The median time of a run, and the answer."""
    start = time.perf_counter()
    answer = session.run(None, feeds)
    first = time.perf_counter() - start
    runs: list[float] = []
    while time.perf_counter() - start < seconds or (len(runs) < 3 and first < 10 * seconds):
        before = time.perf_counter()
        session.run(None, feeds)
        runs.append(time.perf_counter() - before)
    return statistics.median(runs or [first]), answer


def agree(case: Case, got: Array, expected: Array) -> bool:
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return False
    if case.is_random:
        return bool(
            max(abs(got.mean() - expected.mean()), abs(got.std() - expected.std())) < case.tolerance * got.std()
        )
    if np.array_equal(got, expected):
        return True
    may_round = got.dtype.kind == "f" or got.dtype in (np.uint8, np.int8)
    return may_round and relative_error(got, expected) <= case.tolerance


def time_case(case: Case, threads: int, rounds: int, seconds: float) -> Timing:
    model, feeds = case.build()
    tindra, onnxruntime = import_engine("tindra"), import_engine("onnxruntime")
    engines = [tindra, onnxruntime] if has_kernel(onnxruntime, case, model) else [tindra]
    best = dict.fromkeys(engines, math.inf)
    answers = {}
    for done in range(1, 4 * rounds + 1):
        for engine in engines:
            median, answers[engine] = take_turn(open_model(engine, model, threads), feeds, seconds)
            best[engine] = min(best[engine], median)
        is_long = max(best.values()) > 10 * seconds  # Such runs vary little.
        if is_long or (done >= rounds and best[tindra] <= DOUBTFUL * min(best.values())):
            break
    pairs = zip(answers[tindra], answers[onnxruntime], strict=True) if onnxruntime in answers else ()
    return Timing(case.name, best[tindra], best.get(onnxruntime), all(agree(case, *pair) for pair in pairs))


HEADER = "| Case | Tindra, µs | onnxruntime, µs | Tindra's time over onnxruntime's |\n|---|--:|--:|--:|"


def row(timing: Timing) -> str:
    peer = f"{1e6 * timing.theirs:,.0f} | {timing.ratio:.2f}" if timing.theirs else "no kernel | "
    return f"| {timing.name} | {1e6 * timing.ours:,.0f} | {peer} |"


def summary(timings: list[Timing]) -> str:
    """In Markdown, as the page has it."""
    compared = [timing for timing in timings if timing.theirs]
    slower = sorted((timing for timing in compared if round(timing.ratio, 2) > 1), key=lambda timing: -timing.ratio)
    alone = [timing.name for timing in timings if not timing.theirs]
    parts = []
    if compared:
        mean = statistics.geometric_mean(timing.ratio for timing in compared)
        parts.append(
            f"Over {len(compared)} cases, Tindra takes {mean:.2f} of onnxruntime's time, as a geometric mean. "
            f"It is slower in {len(slower)}."
        )
    if slower:
        parts.append("\n".join([HEADER, *map(row, slower)]))
    if alone:
        parts.append(f"onnxruntime has no kernel for: {'; '.join(alone)}.")
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="operators, or whole names of cases such as 'MatMul float64'")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("--seconds", type=float, default=0.015, help="time spent on repeated runs in each turn")
    parser.add_argument("--write-docs", action="store_true", help=f"put the slower cases in docs/{PAGE.name}")
    args = parser.parse_args()
    import_engine("onnxruntime").set_default_logger_severity(3)
    supported = supported_operators()
    cases = [case for case in all_cases() if case.op in supported]
    if missing := operators_without_case(cases):
        sys.exit(f"bench/operator_cases.py has no case for {', '.join(missing)}")
    if unknown := set(args.names) - {name for case in cases for name in (case.op, case.name)}:
        parser.error(f"no case is named {', '.join(sorted(unknown))}")
    if args.names and args.write_docs:
        parser.error("--write-docs needs all the cases")

    print(HEADER)
    timings = []
    for case in cases:
        if not args.names or case.op in args.names or case.name in args.names:
            timings.append(time_case(case, args.threads, args.rounds, args.seconds))
            print(row(timings[-1]), flush=True)
    print(f"\n{summary(timings)}")
    if args.write_docs:
        prose = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
        PAGE.write_text(f"{prose}{MARK}\n\n{summary(timings)}\n", encoding="utf-8")
    failures = [f"{timing.name}: the answers differ" for timing in timings if not timing.agrees]
    failures += [f"{t.name}: {t.ratio:.2f} times onnxruntime's time" for t in timings if t.ratio > SLOWEST_ALLOWED]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
