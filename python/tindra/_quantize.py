"""tindra.quantize"""

import os
from collections.abc import Callable, Mapping, Sequence

from tindra import _native
from tindra._arguments import InputsLike, ModelLike, PathLike, ShapeLike, budget, input_options, model_source
from tindra._numbers import real_number, whole_number
from tindra._outputs import require_safe_outputs
from tindra._report import PageReport, Record
from tindra.errors import InvalidArgumentError, ModelsDifferError


class QuantizeReport(PageReport):
    """docs/quantize.md describes the fields."""

    written: str
    budget: Record
    before: Record
    after: Record
    speedup: Record | None
    outputs: list[Record]
    forms: dict[str, int]
    layers: list[Record]
    overflows: list[Record]
    notes: list[str]
    warnings: list[str]


def _stacks(data: InputsLike | Sequence[InputsLike] | None) -> list[InputsLike]:
    if data is None:
        return []
    if isinstance(data, str | os.PathLike | Mapping):
        return [data]
    if not isinstance(data, Sequence) or not data:
        given = "empty" if isinstance(data, Sequence) else type(data).__name__
        raise InvalidArgumentError(f"data must be a path, arrays by input name, or a list of those, but is {given}")
    return list(data)


def quantize(
    model: ModelLike,
    output: PathLike,
    *,
    to: str = "int8",
    data: InputsLike | Sequence[InputsLike] | None = None,
    min_cosine: float | None = None,
    min_top1: float | None = None,
    max_error: float | None = None,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    seed: int = 0,
    time_limit: float = 1.0,
    external_data: bool = False,
    report: PathLike | None = None,
    threads: int = 0,
    progress: Callable[[str, float], object] | None = None,
) -> QuantizeReport:
    """Writes the model to `output` in "int8", "int4" or "float16", with as few layers in higher precision as will do.

    `data` is a file or folder, arrays by input name, or a list of those, with samples along the first axis. Half of
    them calibrate, and on the others each output must meet `min_cosine`, `min_top1` and `max_error`. If no smaller
    model does, nothing is written and ModelsDifferError is raised. `progress` is told each phase, and how much is done.
    """
    stacks = _stacks(data)
    parts = [part for stack in stacks for part in (stack.values() if isinstance(stack, Mapping) else [stack])]
    require_safe_outputs(model, inputs=dict(enumerate(parts)), onnx=output, page=report)
    options = _native.QuantizeOptions()
    options.set_goal(str(to))
    options.budget = budget(min_cosine, min_top1, max_error)
    options.data = [input_options(stack, None, None, 0) for stack in stacks]
    options.fitting = input_options(None, shape, dim, seed)
    options.time_limit = real_number("time_limit", time_limit)
    options.external_data = bool(external_data)
    options.threads = whole_number("threads", threads, highest=2**31 - 1)
    result = QuantizeReport(*_native.quantize(model_source(model), output, options, progress))
    result._deliver(report)
    if not result.passed:
        raise ModelsDifferError(f"no smaller model meets the budget\n\n{result}")
    return result
