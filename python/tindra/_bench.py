"""tindra.bench."""

from collections.abc import Iterable, Mapping

from tindra import _native
from tindra._arguments import InputsLike, ModelLike, PathLike, ShapeLike, input_options, model_source, session_options
from tindra._numbers import whole_number
from tindra._options import SessionOptions
from tindra._outputs import require_safe_outputs
from tindra._report import PageReport, Record


class BenchReport(PageReport):
    """What `tindra.bench` measured. docs/cli.md describes the fields."""

    results: list[Record]
    """One for each thread count, batch size and model, in that nesting."""
    simulations: list[Record]
    """One for each batch size and model, if cores were simulated."""
    machine: Record
    versions: Record
    notes: list[str]
    warnings: list[str]


def _sweep(name: str, values: int | Iterable[int] | None, lowest: int) -> list[int]:
    if values is None:
        return []
    items = values if isinstance(values, Iterable) else [values]
    return [whole_number(name, item, lowest, 2**31 - 1) for item in items]


def bench(
    model: ModelLike,
    *others: ModelLike,
    inputs: InputsLike | None = None,
    shape: ShapeLike | None = None,
    dim: Mapping[str, int] | None = None,
    seed: int = 0,
    threads: int | Iterable[int] | None = None,
    batch: int | Iterable[int] | None = None,
    prompt: int | None = None,
    tokens: int | None = None,
    time_limit: float = 5.0,
    profile: bool = False,
    simulate: int | Iterable[int] | None = None,
    trace: PathLike | None = None,
    report: PathLike | None = None,
    options: SessionOptions | None = None,
) -> BenchReport:
    """Times a model, in turns with `others`, at every combination of `threads` and `batch`.

    Inputs that are not given are seeded random values. Each model runs at each setting until the estimate is steady or
    `time_limit` seconds have passed. `profile` times every step, and `trace` also writes a file that Perfetto opens.
    `report` profiles too, and writes the result as an HTML page. `simulate` estimates the time on other numbers of
    cores, from the time of each task on one.

    A decoder is timed on a `prompt` of 128 tokens and on the 48 `tokens` after it. Given inputs or shapes and neither
    of those, it is timed like any other model.
    """
    require_safe_outputs(model, *others, inputs=inputs, trace=trace, page=report)
    result = BenchReport(
        *_native.bench(
            models=[model_source(each, options) for each in (model, *others)],
            session=session_options(options),
            inputs=input_options(inputs, shape, dim, seed),
            threads=_sweep("threads", threads, lowest=0),
            batches=_sweep("batch", batch, lowest=1),
            time_limit=time_limit,
            profile=profile or report is not None,
            trace=trace,
            prompt=0 if prompt is None else whole_number("prompt", prompt, 1, 2**20),
            tokens=0 if tokens is None else whole_number("tokens", tokens, 1, 2**20),
            simulate=_sweep("simulate", simulate, lowest=1),
        )
    )
    result._deliver(report)
    return result
