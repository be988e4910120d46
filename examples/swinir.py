"""Inspects a SwinIR export of dynamic size, optimises it, opens it and runs it at two sizes.

usage: python examples/swinir.py MODEL [FOLDER]

`python bench/make.py build/workloads swinir` writes such a model, of 41,000 nodes, to build/workloads/swinir.
"""

import sys
import time
from pathlib import Path

import numpy as np

import tindra

if len(sys.argv) < 2:
    sys.exit(__doc__)
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
random = np.random.default_rng(0)

print(tindra.inspect(sys.argv[1]))
print(tindra.optimize(sys.argv[1], folder / "swinir.onnx", inputs={"input": random.random((1, 3, 24, 24))}))

start = time.perf_counter()
session = tindra.InferenceSession(folder / "swinir.onnx")
print(f"Opened in {time.perf_counter() - start:.2f} s")
for height, width in (32, 32), (19, 27):
    (large,) = session.run(None, {"input": random.random((1, 3, height, width), np.float32)})
    print(f"{height} x {width} becomes {large.shape[2]} x {large.shape[3]}")
