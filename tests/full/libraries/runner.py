"""Runs one of the use_*.py scripts on one engine, and saves its answers as FOLDER/ENGINE.npz.

usage: runner.py SCRIPT ENGINE FOLDER

A script has `answers(folder)`, which gives arrays by name. It may have `prepare(folder)`, which runs only on
onnxruntime, and so before Tindra's turn.
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "python"))
import hiding


def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        # A library might swallow an exception.
        print(f"the script tried to use the network: {event} {arguments}", file=sys.stderr, flush=True)
        os._exit(1)


def choose(engine, folder):
    if engine == "tindra-alone":
        hiding.hide("onnxruntime", folder / "hidden")
    if engine == "tindra-swapped":
        sys.modules["onnxruntime"] = importlib.import_module("tindra")
    elif engine != "onnxruntime":
        importlib.import_module("tindra").replace_onnxruntime()
    return importlib.import_module("onnxruntime").InferenceSession


def count_calls(session_class, counts, name):
    method = getattr(session_class, name)

    def counted(*arguments, **keywords):
        counts[name] += 1
        return method(*arguments, **keywords)

    setattr(session_class, name, counted)


def main(script, engine, folder):
    os.chdir(folder)
    os.environ.update(HF_HUB_OFFLINE="1", ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")
    os.environ.update(YOLO_CONFIG_DIR=str(folder), U2NET_HOME=str(folder))
    os.environ.update(NUMBA_DISABLE_JIT="1")  # Importing rembg would compile matting code for a minute.
    sys.addaudithook(forbid_network)
    session_class = choose(engine, folder)
    module = importlib.import_module(script)
    if engine == "onnxruntime" and hasattr(module, "prepare"):
        module.prepare(folder)
    counts = {"run": 0, "run_with_iobinding": 0}
    for name in counts:
        count_calls(session_class, counts, name)
    answers = module.answers(folder)
    has_loaded_onnxruntime = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    np.savez(folder / f"{engine}.npz", **answers, calls=list(counts.values()), on_onnxruntime=has_loaded_onnxruntime)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
