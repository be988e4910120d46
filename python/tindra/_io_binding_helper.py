"""What libraries import as onnxruntime.transformers.io_binding_helper. PyTorch is imported only if it is asked for."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tindra._arrays import code_of_tensor_type, dtype_of
from tindra._session import InferenceSession, NodeArg
from tindra.errors import InvalidArgumentError


def _type_named(name: str, ports: list[NodeArg], role: str) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise InvalidArgumentError(f"the model has no {role} named {name!r}")


def _port_types(session: InferenceSession) -> dict[str, str]:
    return {port.name: port.type for port in session.get_inputs() + session.get_outputs()}


def _torch_type(name: str) -> Any:
    torch_type = getattr(importlib.import_module("torch"), name, None)
    if torch_type is None:
        raise InvalidArgumentError(f"PyTorch has no type {name}")
    return torch_type


class TypeHelper:
    """Converts between ONNX's types, as in "tensor(float)", and those of numpy and PyTorch."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_named(name, ort_session.get_inputs(), "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_named(name, ort_session.get_outputs(), "output")

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return code_of_tensor_type(ort_type)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        dtype = dtype_of(code_of_tensor_type(ort_type))
        return bool if dtype.kind == "b" else dtype.type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(dtype_of(code_of_tensor_type(ort_type)))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        return _torch_type(np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type:
        return TypeHelper.ort_type_to_numpy_type(f"tensor({str(torch_type).removeprefix('torch.').replace('_', '')})")

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {name: code_of_tensor_type(each) for name, each in _port_types(ort_session).items()}

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type]:
        return {name: TypeHelper.ort_type_to_numpy_type(each) for name, each in _port_types(ort_session).items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: TypeHelper.ort_type_to_torch_type(each) for name, each in _port_types(ort_session).items()}
