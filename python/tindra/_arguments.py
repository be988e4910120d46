"""Turns what users pass to sessions and tools into the native module's argument types."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tindra import _native
from tindra._numbers import real_number, whole_number
from tindra._options import SessionOptions
from tindra.errors import InvalidArgumentError


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


PathLike = str | os.PathLike[str]

ModelLike = PathLike | bytes | bytearray | memoryview | _Serializable
"""A file, a folder with one model in it, a file's bytes, or an onnx.ModelProto."""

ShapeLike = str | Sequence[int] | Mapping[str, str | Sequence[int]]
"""(1, 3, 64, 64) or "1x3x64x64", or such shapes by input name."""

InputsLike = PathLike | Mapping[str, Any]
"""A file or folder of tensors, or by input name arrays and paths."""


def model_file(path: PathLike) -> PathLike:
    return _native.find_model_file(path) if os.path.isdir(path) else path


def model_content(model: ModelLike) -> PathLike | bytes:
    if isinstance(model, str | os.PathLike):
        return model_file(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise InvalidArgumentError(f"a model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def model_source(model: ModelLike, options: SessionOptions | None = None) -> _native.ModelSource:
    """With the initializers and sizes that `options` replace."""
    content = model_content(model)
    source = _native.ModelSource.from_bytes(content) if isinstance(content, bytes) else _native.ModelSource(content)
    if isinstance(options, SessionOptions):  # session_options refuses anything else.
        options._overrides.apply_to(source)
    return source


def budget(min_cosine: float | None, min_top1: float | None, max_error: float | None) -> _native.Budget:
    limits = {"min_cosine": min_cosine, "min_top1": min_top1, "max_error": max_error}
    return _native.Budget(*(None if limit is None else real_number(name, limit) for name, limit in limits.items()))


def name_list(names: str | Sequence[str]) -> list[str]:
    """A lone string is one name, not its letters."""
    return [names] if isinstance(names, str) else list(names)


def session_options(options: SessionOptions | None) -> _native.SessionOptions:
    native = _native.SessionOptions()
    if options is None:
        return native
    if not isinstance(options, SessionOptions):
        raise InvalidArgumentError(f"expected tindra.SessionOptions, got {type(options)}")
    limit = options.memory_limit
    # Code written for onnxruntime often gives -1 for the default.
    native.threads = max(whole_number("intra_op_num_threads", options.intra_op_num_threads, -1, 2**31 - 1), 0)
    native.backend = options.backend
    native.precision = options.precision
    native.device = whole_number("device", options.device, 0, 2**31 - 1)
    native.exclude_ops = name_list(options.exclude_ops)
    native.disabled_rules = name_list(options.disabled_rules)
    native.max_batch = whole_number("max_batch", options.max_batch)
    native.memory_limit = (
        _native.parse_byte_count(limit) if isinstance(limit, str) else whole_number("memory_limit", limit)
    )
    return native


def _shape_text(shape: str | Sequence[int]) -> str:
    return shape if isinstance(shape, str) else f"[{', '.join(map(str, shape))}]"


def shape_choices(shape: ShapeLike | None, dim: Mapping[str, int] | None) -> _native.ShapeChoices:
    choices = _native.ShapeChoices()
    if isinstance(shape, Mapping):
        for name, sizes in shape.items():
            choices.add_shape(f"{name}={_shape_text(sizes)}")
    elif shape is not None:
        choices.add_shape(_shape_text(shape))
    for name, size in (dim or {}).items():
        choices.add_dimensions(f"{name}={size}")
    return choices


def input_options(
    inputs: InputsLike | None, shape: ShapeLike | None, dim: Mapping[str, int] | None, seed: int
) -> _native.InputOptions:
    options = _native.InputOptions()
    options.shapes = shape_choices(shape, dim)
    options.seed = whole_number("seed", seed)
    if isinstance(inputs, str | os.PathLike):
        options.add_file(os.fspath(inputs))
    elif isinstance(inputs, Mapping):
        for name, value in inputs.items():
            if isinstance(value, str | os.PathLike):
                options.add_file(f"{name}={os.fspath(value)}")
            else:
                options.add_tensor(name, value)
    elif inputs is not None:
        raise InvalidArgumentError(f"inputs must be a path or map names to arrays, but is {type(inputs).__name__}")
    return options
