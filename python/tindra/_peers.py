"""The engines that tindra.compare times. Each is opened on a file and gives a function that runs it."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tindra._replacement import is_replaced
from tindra.errors import InvalidArgumentError, UnsupportedError

Run = Callable[[Mapping[str, Any]], Sequence[Any]]


def _open_onnxruntime(path: Path, threads: int) -> Run:
    if is_replaced():
        raise UnsupportedError("Tindra has replaced it in this process")
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def open_openvino(path: Path, threads: int) -> Run:
    """The project's benchmarks open it this way too."""
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = (
        importlib.import_module("openvino").Core().compile_model(str(path), "CPU", settings).create_infer_request()
    )
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


OPENERS = {"onnxruntime": _open_onnxruntime, "openvino": open_openvino}


def choose_peers(names: Sequence[str] | None) -> Sequence[str]:
    """All that are installed, unless some are named."""
    if names is None:
        return [name for name in OPENERS if importlib.util.find_spec(name)]
    if unknown := [name for name in names if name not in OPENERS]:
        raise InvalidArgumentError(f"there is no peer named {unknown[0]!r}. Choose from {', '.join(OPENERS)}")
    return names
