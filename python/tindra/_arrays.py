"""The rarer conversions between arrays and tensors. The native module calls these, and does the common ones itself."""

import importlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tindra.errors import InvalidArgumentError, UnsupportedError

# By ONNX's code. numpy has the types up to complex128, and ml_dtypes the rest.
_NAMES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool", "float16"),
    *("float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
)
_CODES = {name: code for code, name in enumerate(_NAMES)}
_STRING = _CODES["object"]
_FIRST_OF_ML_DTYPES = _CODES["bfloat16"]

# The engine keeps these sign-extended to a byte, and ml_dtypes does not.
_NARROW_SIGNED = (_CODES["int4"], _CODES["int2"])

_CODES_BY_ONNX_NAME = {name.replace("_", ""): code for name, code in _CODES.items() if code} | {
    "float": _CODES["float32"],
    "double": _CODES["float64"],
    "string": _STRING,
    "float4e2m1": _CODES["float4_e2m1fn"],
    "float8e8m0": _CODES["float8_e8m0fnu"],
}


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    name = _NAMES[code]
    if code < _FIRST_OF_ML_DTYPES:
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError):
        raise UnsupportedError(f"numpy has no type {name}. Run `pip install --upgrade ml_dtypes`") from None
    return dtype


def code_of(dtype: np.dtype[Any]) -> int:
    code = _STRING if dtype.kind in "OSTU" else _CODES.get(dtype.name)
    if code is None:
        raise InvalidArgumentError(f"ONNX has no element type for an input of {dtype}")
    return code


def onnx_name_of(dtype: np.dtype[Any]) -> str:
    """As in "tensor(float)"."""
    code = code_of(dtype)
    return next(name for name, known in reversed(_CODES_BY_ONNX_NAME.items()) if known == code)


def code_of_tensor_type(onnx_type: str) -> int:
    """Of such a type as "tensor(float)"."""
    code = _CODES_BY_ONNX_NAME.get(onnx_type.removeprefix("tensor(").removesuffix(")"))
    if code is None:
        raise InvalidArgumentError(f"{onnx_type!r} is not one of ONNX's tensor types")
    return code


def _from_python_values(value: object, wanted: int | None) -> NDArray[Any]:
    """Numbers and nested lists have no element type of their own, so they take the model's."""
    if wanted == _STRING:
        return np.array(value, dtype=object)
    array = np.asarray(value)
    if wanted is None or array.dtype.kind not in "biufc":
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype_of(wanted))
    if _NAMES[wanted].startswith(("int", "uint", "bool")) and not np.array_equal(converted, array):
        raise ValueError(f"some are not {_NAMES[wanted]} values")
    return converted


def _as_array(value: object, wanted: int | None) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        if hasattr(value, "ortvalue_from_numpy"):  # An OrtValue, whose types DLPack need not have.
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)  # type: ignore[arg-type,unused-ignore]
        if isinstance(value, list | tuple | range | int | float | complex | str | bytes):
            return _from_python_values(value, wanted)
        array = np.asarray(value)
    except (ValueError, TypeError, BufferError, OverflowError, RuntimeError) as error:
        raise InvalidArgumentError(f"cannot make an input array from this {type(value).__name__}: {error}") from error
    if array.dtype == object and array.ndim == 0:
        raise InvalidArgumentError(f"an input must be an array, a list or a number, not {type(value).__name__}")
    return array


def prepare_input(value: object, onnx_name: str) -> tuple[int, NDArray[Any]]:
    """ONNX's code for the value's type, and an array that the buffer protocol can show in row-major order."""
    array = _as_array(value, _CODES_BY_ONNX_NAME.get(onnx_name))
    code = code_of(array.dtype)
    if code == _STRING:
        return code, array
    if code in _NARROW_SIGNED:
        return code, array.astype(np.int8, order="C")
    array = array.astype(dtype_of(code), order="C", copy=False)
    return code, array if code < _FIRST_OF_ML_DTYPES else array.view(f"u{array.itemsize}")


def finish_output(code: int, shape: tuple[int, ...], elements: Any) -> NDArray[Any]:
    """`elements` is a list of strings, or else the tensor's memory."""
    if code == _STRING:
        return np.array(elements, dtype=object).reshape(shape)
    if code in _NARROW_SIGNED:
        return np.ndarray(shape, np.int8, elements).astype(dtype_of(code))
    return np.ndarray(shape, dtype_of(code), elements)
