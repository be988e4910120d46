"""Tindra runs, checks, optimises and times ONNX models. `import tindra as ort` runs code written for onnxruntime."""

from tindra import _native, capi, hub
from tindra._bench import BenchReport, bench
from tindra._compare import CompareReport, compare
from tindra._compile import compile
from tindra._decoder import Decoder
from tindra._graph_tools import CheckReport, check, extract, inspect
from tindra._optimize import optimize
from tindra._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from tindra._providers import get_all_providers, get_available_providers, get_device, preload_dlls
from tindra._quantize import QuantizeReport, quantize
from tindra._replacement import get_build_info, get_version_string, replace_onnxruntime
from tindra._report import Record, Report
from tindra._session import InferenceSession, ModelMetadata, NodeArg
from tindra._values import IOBinding, OrtValue
from tindra._verify import VerifyReport, verify
from tindra.errors import Error

__version__ = _native.version()

__all__ = [
    "BenchReport",
    "CheckReport",
    "CompareReport",
    "Decoder",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "QuantizeReport",
    "Record",
    "Report",
    "RunOptions",
    "SessionOptions",
    "VerifyReport",
    "bench",
    "capi",
    "check",
    "compare",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "extract",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "hub",
    "inspect",
    "optimize",
    "preload_dlls",
    "quantize",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "verify",
]
