"""OrtValue and IOBinding, as onnxruntime has them."""

import ctypes
import math
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tindra._arrays import code_of, dtype_of, onnx_name_of
from tindra._gpu import DLPACK_CUDA, is_on_gpu, share
from tindra._native import DeviceArray, wait_for_gpu
from tindra._numbers import whole_number
from tindra.errors import InvalidArgumentError, UnsupportedError

if TYPE_CHECKING:
    from tindra._session import InferenceSession

ElementType = DTypeLike | int
"""A numpy type, or ONNX's number for one."""


def _gpu_of(device_type: str, device_id: int) -> int | None:
    """None for the host."""
    if device_type.lower() not in ("cpu", "cuda"):
        raise UnsupportedError(f"Tindra has no memory on the device {device_type!r}. Use 'cpu' or 'cuda'")
    return whole_number("device_id", device_id, 0, 2**31 - 1) if device_type.lower() == "cuda" else None


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _array_at(
    address: int, element_type: ElementType, shape: Sequence[int], gpu: int | None
) -> NDArray[Any] | DeviceArray:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InvalidArgumentError("buffer_ptr is a null pointer")
    if gpu is not None:
        return DeviceArray.at(address, code_of(dtype), list(shape), gpu)
    return np.ndarray(tuple(shape), dtype, memoryview((ctypes.c_byte * size).from_address(address)) if size else None)


def _copy_into(target: "OrtValue", source: "OrtValue", what: str) -> None:
    given, wanted = (f"{value._dtype()} {value.shape()}" for value in (source, target))
    if given != wanted:
        raise InvalidArgumentError(f"{what} is {given}, but its place is {wanted}")
    if isinstance(target._value, DeviceArray):
        target._value.assign(source._value)
    else:
        target.numpy()[...] = source.numpy()


def _starts(past: object, buffer: object) -> bool:
    """Whether `past` is all of a cache's buffer, or the view of its first tokens: `buffer[:, :, :length]`."""
    if not (isinstance(past, np.ndarray) and isinstance(buffer, np.ndarray) and past.ndim == buffer.ndim == 4):
        return False
    if past is buffer:
        return True
    start = buffer[:, :, : past.shape[2]]
    is_alike = (past.shape, past.dtype) == (start.shape, start.dtype) and (
        not past.size or past.strides == start.strides
    )
    return bool(is_alike and past.ctypes.data == buffer.ctypes.data)


class _Capsule:
    """A bare DLPack capsule, in the form that numpy takes."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


class OrtValue:
    """An array, a list of arrays for a sequence, or None for an empty optional. Row-major memory is shared.
    An array lies on the host or on a GPU."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        gpu, array = _gpu_of(device_type, device_id), np.asarray(numpy_obj, order="C")
        return OrtValue(array if gpu is None else DeviceArray.upload(array, gpu))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as a type of the same width, such as uint16 as bfloat16."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgumentError(f"an array of {data.dtype} cannot be read as {dtype}, whose width differs")
        return OrtValue.ortvalue_from_numpy(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(np.zeros(tuple(shape), _dtype(element_type)), device_type, device_id)

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        if is_on_gpu(data):
            return OrtValue(share(data))
        if not hasattr(data, "__dlpack__") and DeviceArray.is_in(data):
            return OrtValue(DeviceArray.from_dlpack(data))
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data if hasattr(data, "__dlpack__") else _Capsule(data)))

    def _tensor(self) -> NDArray[Any] | DeviceArray:
        if not isinstance(self._value, np.ndarray | DeviceArray):
            raise InvalidArgumentError("this OrtValue is not a tensor")
        return self._value

    def _dtype(self) -> np.dtype[Any]:
        tensor = self._tensor()
        return dtype_of(tensor.code) if isinstance(tensor, DeviceArray) else tensor.dtype

    def _gpu(self) -> int | None:
        return self._value.gpu if isinstance(self._value, DeviceArray) else None

    def numpy(self) -> NDArray[Any]:
        """The array itself, or a copy of one that lies on a GPU."""
        tensor = self._tensor()
        return tensor.download() if isinstance(tensor, DeviceArray) else tensor

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        _copy_into(self, data if isinstance(data, OrtValue) else OrtValue(np.asarray(data)), "the new value")

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({onnx_name_of(self._dtype())})"

    def element_type(self) -> int:
        return code_of(self._dtype())

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, DeviceArray) else tensor.ctypes.data

    def device_name(self) -> str:
        return "cpu" if self._gpu() is None else "cuda"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | DeviceArray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        tensor = self._tensor()
        if not isinstance(tensor, DeviceArray):
            return tensor.__dlpack__(**options)
        # No stream need wait: Tindra's work on a tensor is done by the time that a call returns.
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("a tensor on a GPU is only shared where it lies. numpy() copies it to the host")
        return tensor.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        tensor = self._tensor()
        return (DLPACK_CUDA, tensor.gpu) if isinstance(tensor, DeviceArray) else tensor.__dlpack_device__()


class IOBinding:
    """Inputs and outputs that stay chosen from run to run. An input is read where it lies, and an output that is bound
    to the caller's memory is copied there. A cache whose past and present are bound to one buffer is appended to."""

    def __init__(self, session: "InferenceSession") -> None:
        ports = {
            "input": session.get_inputs() + session.get_overridable_initializers(),
            "output": session.get_outputs(),
        }
        self._names = {role: [port.name for port in each] for role, each in ports.items()}
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, OrtValue | int | None] = {}  # The caller's memory, a GPU's number, or the host.
        self._results: dict[str, OrtValue] = {}

    def _known(self, role: str, name: str) -> str:
        if name not in self._names[role]:
            raise InvalidArgumentError(f"the model has no {role} named {name!r}. It has {self._names[role]}")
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
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape, _gpu_of(device_type, device_id)))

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
        gpu = _gpu_of(device_type, device_id)
        if buffer_ptr is None:
            self._places[self._known("output", name)] = gpu
        elif element_type is None or shape is None:
            raise InvalidArgumentError("an output with a buffer_ptr needs its element_type and shape too")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape, gpu)))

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
        """Waits for all the work on the GPUs that hold inputs. A run by itself waits only for the default stream."""
        for gpu in {value.gpu for value in self._inputs.values() if isinstance(value, DeviceArray)}:
            wait_for_gpu(gpu)

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: outputs are complete when a run returns."""

    def _outputs_on(self, gpu: int) -> list[str]:
        places = self._places.items()
        return [name for name, place in places if (place._gpu() if isinstance(place, OrtValue) else place) == gpu]

    def _lend(self, past_of: Mapping[str, str]) -> tuple[dict[str, Any], list[tuple[str, Any, int]]]:
        """Of the caches in `past_of`, those that share a buffer with their past; and before them the other inputs."""
        feed, lent = dict(self._inputs), []
        for present, past in past_of.items():
            place = self._places.get(present)
            buffer = place._value if isinstance(place, OrtValue) else None
            if not (isinstance(buffer, np.ndarray) and buffer.flags.carray and buffer.dtype.isnative):
                continue
            if _starts(feed.get(past), buffer):
                lent.append((present, buffer, feed.pop(past).shape[2]))
        return feed, lent

    def _part_for(self, output: Any, place: OrtValue) -> OrtValue:
        """A present that is shorter than the buffer that holds its past goes to the start of each head."""
        buffer = place._value
        if not (isinstance(output, np.ndarray) and output.ndim == 4) or output.shape == getattr(buffer, "shape", None):
            return place
        has_past = any(_starts(value, buffer) for value in self._inputs.values())
        return OrtValue(buffer[:, :, : output.shape[2]]) if has_past else place

    def _deliver(self, outputs: Sequence[Any], written: Container[str]) -> None:
        for (name, place), output in zip(self._places.items(), outputs, strict=True):
            if name in written:
                continue
            if isinstance(place, OrtValue):
                _copy_into(self._part_for(output, place), OrtValue(output), f"output {name!r}")
            elif place is None or isinstance(output, DeviceArray):
                self._results[name] = OrtValue(output)
            else:
                self._results[name] = OrtValue(DeviceArray.upload(output, place))
