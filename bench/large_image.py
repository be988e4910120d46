#!/usr/bin/env python3
"""Measure the peak memory and the speed of an upscaler on one large frame, beside the same network on a small one.

Each size runs in a fresh process. Peak memory is how far resident memory rose from before the model was opened and
the frame made, so it includes the input and the output.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx

import tindra
from catalog import default_folder
from compare import memory_mb


def with_open_sizes(path: Path) -> bytes:
    """The workload's pixel shuffle has its sizes built in, so it is replaced."""
    model = onnx.load(path)
    graph = model.graph
    last = max(i for i, node in enumerate(graph.node) if node.op_type == "Conv")
    del graph.node[last + 1 :]
    graph.node.append(onnx.helper.make_node("DepthToSpace", graph.node[last].output, ["large"], blocksize=3))
    graph.output[0].CopyFrom(onnx.ValueInfoProto(name="large"))
    for axis, name in zip(graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        axis.dim_param = name
    return bytes(model.SerializeToString())


def measure(args: argparse.Namespace) -> dict[str, float]:
    model = with_open_sizes(args.workloads / "superres" / "model.onnx")
    resident = memory_mb("VmRSS")
    options = tindra.SessionOptions()
    options.intra_op_num_threads, options.disabled_rules = args.threads, args.disable
    session = tindra.InferenceSession(model, options)
    frame = np.random.default_rng(0).random((1, 1, *args.one), np.float32)
    times: list[float] = []
    while len(times) < 4 or sum(times) < 1:
        start = time.perf_counter()
        session.run(None, {session.get_inputs()[0].name: frame})
        times.append(time.perf_counter() - start)
    return {"seconds": statistics.median(times[1:]), "peak_mb": (memory_mb("VmHWM") - resident) * 1.024**2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", type=Path, default=default_folder(), help="where make.py wrote superres")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--disable", nargs="*", default=[], metavar="RULE", help="such as bands, which takes 5 GB")
    parser.add_argument("--one", type=int, nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        print(json.dumps(measure(args)))
        return
    print("| Frame | Time, ms | For each pixel, ns | Peak memory, MB |\n|---|--:|--:|--:|")
    for height, width in ((224, 224), (1080, 1920), (2160, 3840)):
        command = [sys.executable, *sys.argv, "--one", str(height), str(width)]
        figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        seconds, peak = figures["seconds"], figures["peak_mb"]
        print(f"| {height} x {width} | {1e3 * seconds:,.1f} | {1e9 * seconds / height / width:.0f} | {peak:,.0f} |")


if __name__ == "__main__":
    main()
