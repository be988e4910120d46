#!/usr/bin/env python3
"""Time every workload beside the peers, by compare.py's method, and print the results as Markdown.

The exit status is 1 if an engine failed to run or the first engine gave a wrong answer. Speed never fails.
"""

import argparse
import json
import os
import platform
import re
import sys
from pathlib import Path

from catalog import FROM_PYTORCH, NAMES, OTHERS, TOLERANCE, default_folder
from compare import EngineError, Figures, add_method_flags, import_engine, side_by_side
from results import EAGER, Results, Row, chart, tables

# Large batches are a regime of their own. This row is shown, but is no part of the geometric mean.
EXTRA_CASES = {"superres": (1, "superres, batch 64")}


def processor() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def time_those_that_run(
    args: argparse.Namespace, name: str, case: int, engines: list[str], failures: list[str]
) -> dict[str, Figures]:
    """Empty if the first engine fails, or all its peers do."""
    try:
        return side_by_side(args.workloads / name, engines, case, args.threads, args.rounds, args.seconds)
    except EngineError as failure:
        failures.append(str(failure))
        others = [engine for engine in engines if engine != failure.engine]
        has_rivals = failure.engine != engines[0] and set(others[1:]) - {EAGER}
        return time_those_that_run(args, name, case, others, failures) if has_rivals else {}


def run_suite(args: argparse.Namespace) -> Results:
    engines = args.engines.split(",") + [EAGER] * args.eager
    versions = {engine: str(import_engine(engine).__version__).partition("-")[0] for engine in engines}
    results = Results(
        machine=processor(), threads=args.threads, rounds=args.rounds, engines=versions, rows=[], failures=[]
    )
    for name in args.names:
        taking_part = [engine for engine in engines if engine != EAGER or name in FROM_PYTORCH]
        for case, label in [(0, name)] + ([EXTRA_CASES[name]] if name in EXTRA_CASES else []):
            print(f"timing {label}", file=sys.stderr, flush=True)
            figures = time_those_that_run(args, name, case, taking_part, results["failures"])
            if not figures:
                continue
            results["rows"].append(Row(label=label, workload=name, case=case, figures=figures))
            if (error := figures[engines[0]]["error"]) > TOLERANCE:
                results["failures"].append(f"{engines[0]} is wrong on {label}: error {error:.1e}")
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all 18")
    parser.add_argument("--others", action="store_true", help="time the networks of make_others.py instead")
    parser.add_argument("--workloads", type=Path, default=default_folder(), help="where make.py wrote them")
    parser.add_argument("--engines", default="tindra,onnxruntime,openvino", help="the first is rated against the rest")
    parser.add_argument("--eager", action="store_true", help="add a column for PyTorch eager; it is not a peer")
    add_method_flags(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="draw the speed-ups")
    parser.add_argument("--load", type=Path, metavar="FILE", help="show saved figures instead of measuring")
    args = parser.parse_intermixed_args()
    args.names = args.names or (OTHERS if args.others else NAMES)

    if args.load:
        results: Results = json.loads(args.load.read_text())
    else:
        if "," not in args.engines:
            parser.error("--engines needs at least one peer")
        if missing := [name for name in args.names if not (args.workloads / name / "model.onnx").exists()]:
            maker = "make_others.py" if missing[0] in OTHERS else "make.py"
            parser.error(f"{args.workloads} lacks {', '.join(missing)}; run bench/{maker} {args.workloads}")
        results = run_suite(args)
    print(tables(results))
    for path, text in ((args.json, json.dumps(results, indent=1)), (args.svg, chart(results))):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
    return 1 if results["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
