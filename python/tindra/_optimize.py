"""tindra.optimize"""

import math
from collections.abc import Mapping, Sequence

from tindra import _native
from tindra._arguments import InputsLike, ModelLike, PathLike, ShapeLike, input_options, model_source, name_list
from tindra._numbers import whole_number
from tindra._outputs import require_safe_outputs
from tindra._report import Report
from tindra.errors import InvalidArgumentError, ModelsDifferError


def optimize(
    model: ModelLike,
    output: PathLike,
    *,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    disable: str | Sequence[str] = (),
    standard: bool = False,
    inputs: InputsLike | None = None,
    seed: int = 0,
    compare: bool = True,
    tolerance: float | None = None,
    external_data: bool = False,
    threads: int = 0,
) -> Report:
    """Simplifies a model and writes it to `output`, which may be its own file, as standard ONNX.

    `shape` and `dim` fix dynamic axes, and `disable` names rules to leave out. The fusions of onnxruntime's optimiser
    become standard operators and, with `standard`, so must all its other operators. Both models are first run on
    `inputs`, or on seeded random ones. If they differ by more than `tolerance`, nothing is written and
    ModelsDifferError is raised. The report's `not_compared` lists whatever could not be compared.
    """
    require_safe_outputs(model, inputs=inputs, onnx=output)
    options = _native.OptimizeOptions()
    options.inputs = input_options(inputs, shape, dim, seed)
    options.disabled_rules = name_list(disable)
    options.standard = bool(standard)
    options.compare = bool(compare)
    options.external_data = bool(external_data)
    options.threads = whole_number("threads", threads, highest=2**31 - 1)
    if tolerance is not None:
        if not 0 <= tolerance < math.inf:
            raise InvalidArgumentError(f"tolerance must be finite and not negative, not {tolerance!r}")
        options.tolerance = float(tolerance)
    report = Report(*_native.optimize(model_source(model), output, options))
    if not report.passed:
        raise ModelsDifferError(f"the optimised model gives other results than the original\n\n{report}")
    return report
