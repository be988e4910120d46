"""Keeps an output from replacing a model, its weights or an input."""

import os
from collections.abc import Iterable, Mapping

from tindra import _native
from tindra._arguments import PathLike, model_file


def _paths(values: Iterable[object]) -> list[PathLike]:
    return [value for value in values if isinstance(value, str | os.PathLike)]


def require_safe_outputs(
    *models: object, expect: object = None, inputs: object = None, **outputs: PathLike | None
) -> None:
    """For a tool to call before its work. `models`, `expect` and `inputs` are its arguments as the user gave them,
    paths or not. Each output's keyword is its kind: onnx, export, compiled, page, trace or test_case."""
    wanted = [(_native.OutputKind[kind.upper()], path) for kind, path in outputs.items() if path is not None]
    given = inputs.values() if isinstance(inputs, Mapping) else [inputs]
    files = [*map(model_file, _paths(models)), *_paths([expect])]
    _native.require_safe_outputs(wanted, files, _paths(given))
