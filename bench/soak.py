#!/usr/bin/env python3
"""Resident memory over many runs on changing shapes, many sessions, and after one huge input; and CPU use when idle."""

import argparse
import time
from pathlib import Path

import numpy as np

import tindra
from compare import memory_mb

MODEL = Path(__file__).parents[1] / "models/upscale/upscale3x.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=1000)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    session = tindra.InferenceSession(MODEL)
    name = session.get_inputs()[0].name

    def run(on: tindra.InferenceSession, height: int, width: int) -> None:
        on.run(None, {name: np.ones((1, 1, height, width), np.float32)})

    def report(what: str) -> None:
        print(f"{what:36}{memory_mb('VmRSS'):8.1f} MB", flush=True)

    # Far more shapes than the cache of plans holds.
    for done in range(1, args.runs + 1):
        height = int(random.integers(1, 9))
        run(session, *random.permutation([height, int(random.integers(1, 1000 // height))]))
        if done % (args.runs // 5) == 0:
            report(f"after {done:,} runs")
    for done in range(1, args.sessions + 1):
        run(tindra.InferenceSession(MODEL), 24, 24)
        if done % (args.sessions // 5) == 0:
            report(f"after {done:,} sessions")
    run(session, 2000, 2000)
    report("after one huge input")
    for _ in range(5):
        run(session, 24, 24)
    report("five small runs later")

    spent = []
    for _ in range(50):
        run(session, 64, 64)
        before = time.process_time() - time.thread_time()
        time.sleep(0.02)
        spent.append(time.process_time() - time.thread_time() - before)
    print(f"CPU time of the workers in the 20 ms after a run: median {1e3 * float(np.median(spent)):.2f} ms")


if __name__ == "__main__":
    main()
