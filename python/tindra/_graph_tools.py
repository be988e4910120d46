"""The tools that work on a model's graph without running it."""

from collections.abc import Mapping, Sequence

from tindra import _native
from tindra._arguments import ModelLike, PathLike, ShapeLike, model_source, name_list, session_options, shape_choices
from tindra._options import SessionOptions
from tindra._outputs import require_safe_outputs
from tindra._report import Report


class CheckReport(Report):
    """True if the model has no problems. `problems` lists each with its kind, node, operator and message."""

    def __bool__(self) -> bool:
        return bool(self["passed"])


def check(model: ModelLike, *, shape: ShapeLike | None = None, dim: Mapping[str, int] | None = None) -> CheckReport:
    """Lists every problem of the model. It raises only if the file is not a readable model at all.

    `shape` and `dim` fix dynamic axes, which can prove more nodes wrong.
    """
    return CheckReport(*_native.check(model_source(model), shape_choices(shape, dim)))


def inspect(
    model: ModelLike,
    *,
    plan: bool = False,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    options: SessionOptions | None = None,
) -> Report:
    """Describes the model's inputs, outputs, operators and size. `plan` adds the steps that `options` lead to."""
    return Report(
        *_native.inspect(model_source(model, options), shape_choices(shape, dim), bool(plan), session_options(options))
    )


def extract(
    model: ModelLike,
    output: PathLike,
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    *,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
) -> Report:
    """Writes to `output` the part of the model that computes the tensors `outputs` from the tensors `inputs`.

    Where either is left out, the model's own are meant.
    """
    require_safe_outputs(model, onnx=output)
    source, shapes = model_source(model), shape_choices(shape, dim)
    return Report(*_native.extract(source, output, name_list(inputs), name_list(outputs), shapes))
