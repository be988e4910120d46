"""tindra.compile"""

from collections.abc import Mapping

from tindra import _native
from tindra._arguments import ModelLike, PathLike, ShapeLike, model_source, session_options, shape_choices
from tindra._options import SessionOptions
from tindra._outputs import require_safe_outputs
from tindra._report import Report


def compile(
    model: ModelLike,
    output: PathLike,
    *,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    options: SessionOptions | None = None,
) -> Report:
    """Writes a model to `output`, which may be its own file, as a .tindra file that sessions and tools open at once.

    `shape` and `dim` fix dynamic axes. The file is prepared for this release, this CPU's instruction set, and the
    `backend`, `exclude_ops` and `disabled_rules` of `options`. Anywhere else it is prepared again as it opens.
    """
    require_safe_outputs(model, compiled=output)
    return Report(
        *_native.compile(model_source(model, options), output, shape_choices(shape, dim), session_options(options))
    )
