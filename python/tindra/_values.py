"""OrtValue and IOBinding, as onnxruntime has them."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tindra._arrays import code_of, dtype_of, onnx_name_of
from tindra.errors import InvalidArgumentError, UnsupportedError

ElementType = DTypeLike | int
"""A numpy type, or ONNX's number for one."""


def _require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f"Tindra has no memory on the device {device_type!r}. Use 'cpu'")


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InvalidArgumentError("buffer_ptr is a null pointer")
    return np.ndarray(tuple(shape), dtype, memoryview((ctypes.c_byte * size).from_address(address)) if size else None)


def _copy_into(target: NDArray[Any], source: NDArray[Any], what: str) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise InvalidArgumentError(
            f"{what} is {source.dtype} {list(source.shape)}, but its place is {target.dtype} {list(target.shape)}"
        )
    target[...] = source


class _Capsule:
    """A bare DLPack capsule, in the form that numpy takes."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


class OrtValue:
    """An array, a list of arrays for a sequence, or None for an empty optional. Row-major memory is shared."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _require_host(device_type)
        return OrtValue(np.asarray(numpy_obj, order="C"))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_host(device_type)
        return OrtValue(np.zeros(tuple(shape), _dtype(element_type)))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data if hasattr(data, "__dlpack__") else _Capsule(data)))

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise InvalidArgumentError("this OrtValue is not a tensor")
        return self._value

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        _copy_into(self.numpy(), np.asarray(data), "the new value")

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({onnx_name_of(self.numpy().dtype)})"

    def element_type(self) -> int:
        return code_of(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


class IOBinding:
    """Inputs and outputs that stay chosen from run to run. An input is read where it lies, and an output that is bound
    to the caller's memory is copied there."""

    def __init__(self, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        self._names = {"input": input_names, "output": output_names}
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def _known(self, role: str, name: str) -> str:
        if name not in self._names[role]:
            raise InvalidArgumentError(f"the model has no {role} named {name!r}. It has {list(self._names[role])}")
        return name

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[self._known("input", name)] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_host(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[self._known("output", name)] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_host(device_type)
        if buffer_ptr is None:
            self._places[self._known("output", name)] = None
        elif element_type is None or shape is None:
            raise InvalidArgumentError("an output with a buffer_ptr needs its element_type and shape too")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """In the order of binding."""
        if missing := [name for name in self._places if name not in self._results]:
            raise InvalidArgumentError(f"output {missing[0]!r} has no value yet. Call run_with_iobinding first")
        return [self._results[name] for name in self._places]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._value for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, outputs: Sequence[Any]) -> None:
        for (name, place), output in zip(self._places.items(), outputs, strict=True):
            if place is None:
                self._results[name] = OrtValue(output)
            else:
                _copy_into(place.numpy(), output, f"output {name!r}")
