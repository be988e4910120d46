"""tindra.verify."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tindra import _native
from tindra._arguments import (
    InputsLike,
    ModelLike,
    PathLike,
    ShapeLike,
    budget,
    input_options,
    model_source,
    session_options,
)
from tindra._numbers import whole_number
from tindra._options import SessionOptions
from tindra._outputs import require_safe_outputs
from tindra._report import PageReport, Record

OutputsLike = PathLike | Mapping[str, Any] | Sequence[Any]
"""A file or folder of tensors, arrays by output name, a list of arrays in the outputs' order, or one array."""


class VerifyReport(PageReport):
    """True if the model passed. docs/verify.md describes the fields."""

    passed: bool
    verdict: str
    reason: str
    first_divergence: Record | None
    layers: list[Record]
    outputs: list[Record]
    cases: list[Record]
    notes: list[str]
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.passed


def verify_options(
    rtol: float | None, atol: float | None, decimal: int | None, options: SessionOptions | None
) -> _native.VerifyOptions:
    native = _native.VerifyOptions()
    native.session = session_options(options)
    native.tolerance = _native.Tolerance(
        None if rtol is None else float(rtol),
        None if atol is None else float(atol),
        None if decimal is None else whole_number("decimal", decimal, highest=99),
    )
    native.time_runs = True
    return native


def verify(
    model: ModelLike,
    *,
    expect: OutputsLike | None = None,
    against: ModelLike | None = None,
    inputs: InputsLike | None = None,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    decimal: int | None = None,
    min_cosine: float | None = None,
    min_top1: float | None = None,
    max_error: float | None = None,
    save_case: PathLike | None = None,
    report: PathLike | None = None,
    options: SessionOptions | None = None,
) -> VerifyReport:
    """Compares the tuned engine with the model's float64 run, with the outputs `expect`, or with the model `against`.

    `rtol`, `atol` and `decimal` have numpy's meanings. `min_cosine`, `min_top1` and `max_error` are a budget for each
    output as a whole. Without any of these, the float64 run tells rounding from faults.
    `save_case` is a folder for the first step that diverges, and `report` a path for the HTML page.
    """
    require_safe_outputs(model, against, expect=expect, inputs=inputs, test_case=save_case, page=report)
    native = verify_options(rtol, atol, decimal, options)
    native.tolerance.budget = budget(min_cosine, min_top1, max_error)
    native.inputs = input_options(inputs, shape, dim, seed)
    if isinstance(expect, str | os.PathLike):
        native.expect = expect
    elif isinstance(expect, Mapping):
        native.add_answer("expect", native.inputs, list(expect.items()))
    elif expect is not None:
        arrays = expect if isinstance(expect, list | tuple) else [expect]
        native.add_answer("expect", native.inputs, [("", array) for array in arrays])
    if against is not None:
        native.against = model_source(against)
    if save_case is not None:
        native.save_case = save_case
    result = VerifyReport(*_native.verify(model_source(model, options), "", native))
    result._deliver(report)
    return result
