#!/usr/bin/env python3
"""Simulate the workloads on more cores than this machine has, and print the speed-ups over one core as Markdown.

The simulation is checked against the cores that there are: those are both measured and simulated.
"""

import argparse
import os
import statistics
import warnings
from pathlib import Path

import tindra
from catalog import NAMES, default_folder, read_tensors
from results import markdown, number


def figures_of(folder: Path, own_cores: int, cores: list[int], seconds: float) -> tuple[float, list[float], float]:
    """The seconds on one core; the measured speed-up and the simulated ones; and the last one's bytes a second."""
    report = tindra.bench(
        folder / "model.onnx",
        inputs=read_tensors(folder / "test_data_set_0", "input"),
        threads=[1, own_cores],
        simulate=[own_cores, *cores],
        time_limit=seconds,
    )
    alone, together = report.results
    (simulation,) = report.simulations
    speed_ups = [alone.min_seconds / together.min_seconds, *(machine.speedup for machine in simulation.machines)]
    return simulation.one_core_seconds, speed_ups, simulation.machines[-1].bytes_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="workloads (default: all 18)")
    parser.add_argument("--cores", type=int, nargs="+", default=[8, 16, 64])
    parser.add_argument("--seconds", type=float, default=2.0, help="the time limit for each workload and thread count")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "there were too few runs")  # Only the fastest run counts here.
    own_cores = len(os.sched_getaffinity(0))
    rows = []
    all_speed_ups = []
    for name in args.names:
        seconds, speed_ups, traffic = figures_of(default_folder() / name, own_cores, args.cores, args.seconds)
        rows.append([name, number(seconds * 1e3), *(f"{x:.1f}x" for x in speed_ups), f"{traffic / 1e9:.0f}"])
        all_speed_ups.append(speed_ups)
    means = [f"{statistics.geometric_mean(column):.1f}x" for column in zip(*all_speed_ups, strict=True)]
    simulated = [f"{count}, simulated" for count in (own_cores, *args.cores)]
    header = ["Workload", "1 core, ms", f"{own_cores}, measured", *simulated, f"GB/s on {args.cores[-1]}"]
    print(markdown(header, [*rows, [f"geometric mean of {len(rows)}", "", *means, ""]]))


if __name__ == "__main__":
    main()
