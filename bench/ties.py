#!/usr/bin/env python3
"""Benchmark a model against itself many times and count the ties. Any other verdict is a false one."""

import argparse
import sys
from pathlib import Path

import tindra

LEAST_SHARE_OF_TIES = 0.9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--time-limit", type=float, default=5.0, help="seconds for each side of each try")
    args = parser.parse_args()
    ties = 0
    for _ in range(args.tries):
        speedup = tindra.bench(args.model, args.model, time_limit=args.time_limit).results[1].speedup
        interval = "{:.3f} to {:.3f}".format(*speedup.interval) if speedup.interval else "no interval"
        print(f"{speedup.verdict:7}{speedup.ratio:.3f}x ({interval})", flush=True)
        ties += speedup.verdict == "tie"
    print(f"{ties} ties in {args.tries} tries")
    return 0 if ties >= LEAST_SHARE_OF_TIES * args.tries else 1


if __name__ == "__main__":
    sys.exit(main())
