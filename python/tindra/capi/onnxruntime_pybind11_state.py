"""The contents of onnxruntime's native module. Its errors are Tindra's, under its names."""

# ruff: noqa: F401

from tindra import errors
from tindra._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from tindra._providers import get_all_providers, get_available_providers, get_device
from tindra._session import InferenceSession, ModelMetadata, NodeArg
from tindra._values import OrtValue

Fail = errors.Error
EngineError = errors.InternalError
EPFail = RuntimeException = errors.RunFailedError
InvalidArgument = ModelLoaded = errors.InvalidArgumentError
InvalidGraph = errors.InvalidModelError
InvalidProtobuf = NoModel = errors.InvalidFileError
NoSuchFile = NotFound = errors.FileAccessError
NotImplemented = errors.UnsupportedError
