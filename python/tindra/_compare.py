"""tindra.compare."""

import contextlib
import copy
import functools
import json
import math
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tindra import _native
from tindra._arguments import PathLike, input_options, model_file, model_source, name_list
from tindra._graph_tools import check
from tindra._numbers import whole_number
from tindra._options import SessionOptions
from tindra._outputs import require_safe_outputs
from tindra._peers import OPENERS, choose_peers
from tindra._report import Record
from tindra._session import InferenceSession
from tindra._verify import VerifyReport, verify_options
from tindra.errors import Error, InvalidArgumentError, InvalidModelError, RunFailedError

if TYPE_CHECKING:
    from tindra._export import DynamicAxes, SourceLine
    from tindra._other_values import Trial
    from tindra._pytorch import FlatModule

Tensors = dict[str, Any]

_MOST_LINES_CITED = 3


class CompareReport(VerifyReport):
    """What `tindra.verify` gives, with the times of all engines. True if the export is right."""

    timings: list[Record]
    """One for each engine. Each speed-up is over the first."""
    first_module: Record | None
    """The name and type of the first submodule that differs."""


class _Comparison:
    def __init__(self, path: Path, options: SessionOptions, verification: _native.VerifyOptions) -> None:
        self.path = path = Path(model_file(path))
        self.options = options
        self.threads = options.intra_op_num_threads
        self.verification = verification
        self.warnings: list[str] = []
        if not (checked := check(path)):
            raise InvalidModelError(f"the model fails its check:\n{checked}")
        self.session = InferenceSession(path, options)

    def input_names(self, given: Sequence[str]) -> dict[str, str]:
        """The caller's name for each of the model's inputs. An export leaves out those that it does not read."""
        names = [port.name for port in self.session.get_inputs()]
        if all(name in given for name in names):
            return {name: name for name in names}
        if len(names) != len(given):
            raise InvalidArgumentError(f"the model takes {', '.join(names)}, but {len(given)} tensors were given")
        return dict(zip(names, given, strict=True))

    def feed(self, tensors: Tensors) -> Tensors:
        arrays = {name: tensors[given] for name, given in self.input_names(list(tensors)).items()}
        return {name: np.array(x.detach().cpu().numpy() if hasattr(x, "detach") else x) for name, x in arrays.items()}

    def verify(self, label: str) -> tuple[dict[str, Any], str, dict[str, Any]]:
        fields, text, page = _native.verify(model_source(self.path), label, self.verification)
        return json.loads(fields), text, json.loads(page)

    def disproves(self, tensors: Tensors, answer: Tensors) -> bool:
        """Whether the model misses `answer` by more than rounding explains. The caller's tolerance plays no part."""
        feed = self.feed(tensors)
        with contextlib.suppress(RunFailedError, InvalidModelError, ValueError):  # The verification below says why.
            pairs = zip(self.session.run(None, feed), answer.values(), strict=True)
            if all(_native.distance(got, wanted) <= _native.step_rounding(got) for got, wanted in pairs):
                return False
        alone = verify_options(None, None, None, self.options)
        alone.time_runs = False
        alone.add_answer("", input_options(feed, None, None, 0), list(answer.items()))
        return bool(json.loads(_native.verify(model_source(self.path), "", alone)[0])["verdict"] == "failed")

    def time(
        self, feed: Tensors, peers: Sequence[str], time_limit: float, eager: Callable[[], Sequence[Any]] | None
    ) -> list[dict[str, Any]]:
        """Also measures how far each engine's outputs are from the first one's."""
        engines: dict[str, Callable[[], Sequence[Any]]] = {"PyTorch": eager} if eager else {}
        engines["Tindra"] = functools.partial(self.session.run, None, feed)
        outputs = {name: run() for name, run in engines.items()}
        for peer in peers:
            try:
                run = functools.partial(OPENERS[peer](self.path, self.threads), feed)
                outputs[peer], engines[peer] = run(), run
            except Exception as error:  # Each peer has exceptions of its own.
                self.warnings.append(f"{peer} is left out, as it cannot run the model: {error}")
        first, *_ = outputs.values()
        expected = [x.detach().numpy() if hasattr(x, "detach") else x for x in first]
        errors = [max(map(_native.distance, each, expected)) for each in list(outputs.values())[1:]]
        rows: list[dict[str, Any]] = json.loads(_native.time_in_turns(list(engines.items()), time_limit))
        if any(row["noisy"] for row in rows):
            self.warnings.append("the machine is noisy: the same run took much longer in some turns than in others")
        for row, distance in zip(rows, [0.0, *errors], strict=True):
            row["error"] = distance if math.isfinite(distance) else None
        return rows


def _other_size(comparison: _Comparison, flat: "FlatModule") -> tuple[Tensors, Tensors] | None:
    """Inputs with another size on each dynamic axis, and the module's answer to them."""
    from tindra._pytorch import resized

    example = flat.example()
    names = comparison.input_names(list(example))
    dynamic = {
        names[port.name]: [axis for axis, size in enumerate(port.shape) if not isinstance(size, int)]
        for port in comparison.session.get_inputs()
    }
    if not any(dynamic.values()):
        return None
    resizings: list[Callable[[int, int], int]] = [
        lambda axis, size: size // 2 + 1 if size > 4 else size + (axis == 0),
        lambda axis, size: size * 2 if size > 4 or axis == 0 else size,
        lambda axis, size: size + (axis == 0),
    ]
    for resize in resizings:
        tensors = {
            name: resized(x, {axis: resize(axis, x.shape[axis]) for axis in dynamic.get(name, []) if x.shape[axis]})
            for name, x in example.items()
        }
        if any(tensors[name].shape != x.shape for name, x in example.items()):
            with contextlib.suppress(RuntimeError, ValueError, AssertionError, IndexError):  # The module's own limits.
                return tensors, flat.answer(tensors)
    comparison.warnings.append("the dynamic axes were tried at one size only, as the module accepted no other")
    return None


def _export_changes(module: Any, tensor: Any, dynamo: bool | None) -> bool:
    """Whether a module that leaves `tensor` as it is no longer does once it is exported by itself."""
    from tindra._export import export
    from tindra._pytorch import FlatModule

    # A module that needs further arguments cannot be tried.
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(TypeError, RuntimeError):
        export(FlatModule(module, (tensor,), {}), Path(folder) / "part.onnx", {}, dynamo, None)
        session = InferenceSession(Path(folder) / "part.onnx")
        result = session.run(None, {port.name: tensor.numpy() for port in session.get_inputs()})[0]
        return _native.distance(result, tensor.numpy()) > _native.step_rounding(result)
    return False


def _first_module(
    comparison: _Comparison, flat: "FlatModule", tensors: Tensors, dynamo: bool | None
) -> dict[str, str] | None:
    from tindra._pytorch import first_differing, idle_calls_before, record_calls

    calls, arrays = record_calls(flat, tensors)
    inputs = input_options(comparison.feed(tensors), None, None, 0)
    distances = _native.closest_values(model_source(comparison.path), inputs, arrays)
    call = first_differing(calls, [d <= _native.step_rounding(x) for d, x in zip(distances, arrays, strict=True)])
    if call is None:
        return None
    # A result that equals the call's input is found in the export whatever the export makes of that call.
    idle = idle_calls_before(call, calls, arrays)
    call = next((each for each, x in idle if _export_changes(flat.module.get_submodule(each.name), x, dynamo)), call)
    return {"name": call.name or "forward", "type": call.type}


def _cite(lines: Sequence["SourceLine"], traced: Mapping["SourceLine", str]) -> list[str]:
    sentences = [
        f"The tracer warned at {line}: {traced[line]}."
        if line in traced
        else f"Python reads a tensor's value at {line}, which a trace keeps as a constant."
        for line in lines[:_MOST_LINES_CITED]
    ]
    if more := len(lines) - len(sentences):
        sentences.append(f"There {'is 1 more such line' if more == 1 else f'are {more} more such lines'}.")
    return sentences


def _depends_on_example(comparison: _Comparison, flat: "FlatModule", trial: "Trial") -> bool:
    """Whether a trace with the trial's values is right on them. If not, they only meet a liberty that engines have,
    such as the order of ties."""
    from tindra._export import export

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder) / "model.onnx"
        try:
            export(flat, path, {}, dynamo=False, opset=None, example=trial.tensors)
            retraced = _Comparison(path, comparison.options, comparison.verification)
        except Error:
            return bool(trial.changed_reads)
        return not retraced.disproves(trial.tensors, trial.answer)


def _counterexample(comparison: _Comparison, flat: "FlatModule", was_warned: bool) -> tuple["Trial | None", int]:
    """Other values on which the export is wrong, if any, and on how many sets before those it was right."""
    from tindra._other_values import other_values

    lost_an_input = len(comparison.session.get_inputs()) < len(flat.example())
    agreed = 0
    for trial in other_values(flat, was_warned or lost_an_input):
        if not comparison.disproves(trial.tensors, trial.answer):
            agreed += 1
        elif not trial.is_far or _depends_on_example(comparison, flat, trial):
            return trial, agreed
    return None, agreed


def _verify_module(
    comparison: _Comparison, flat: "FlatModule", dynamo: bool | None, traced: Mapping["SourceLine", str]
) -> tuple[dict[str, Any], str, dict[str, Any]]:
    cases: list[Tensors] = []

    def add_case(label: str, tensors: Tensors, answer: Tensors) -> None:
        cases.append(tensors)
        inputs = input_options(comparison.feed(tensors), None, None, 0)
        comparison.verification.add_answer(label, inputs, list(answer.items()))

    add_case("the example", flat.example(), flat.answer(flat.example()))
    if other := _other_size(comparison, flat):
        add_case("another size", *other)
    comparison.verification.answers_from = "PyTorch"
    label = f"the export of {type(flat.module).__name__}"
    fields, text, page = comparison.verify(label)

    remarks: list[str] = []
    suspects = list(traced)
    trial, agreed = _counterexample(comparison, flat, bool(traced)) if fields["verdict"] != "failed" else (None, 0)
    if trial:
        add_case(trial.label, trial.tensors, trial.answer)
        fields, text, page = comparison.verify(label)
    if trial and not fields["passed"]:
        remarks.append(f"The export matches on the example, but not with {trial.label}.")
        suspects = sorted(trial.changed_reads, key=lambda line: line not in traced) or suspects
    elif agreed and fields["passed"]:
        remarks.append(f"It also agrees on {agreed} set{'s' * (agreed > 1)} of other values.")
    citations = _cite(suspects, traced)
    if citations and fields["passed"]:
        comparison.warnings.append(" ".join(["the export is right on all that was tried, but is a trace.", *citations]))
    remarks += citations
    fields["reason"] = page["reason"] = " ".join([fields["reason"], *remarks])
    text += "".join(remark + "\n" for remark in remarks)

    for case, tensors in zip(fields["cases"], cases, strict=True):
        if case["verdict"] == "failed" and case["outputs"]:
            if module := _first_module(comparison, flat, tensors, dynamo):
                fields["first_module"] = module
                text += f"The first submodule that differs is {module['name']!r} ({module['type']}).\n"
            break
    return fields, text, page


def _timing_text(rows: Sequence[Mapping[str, Any]]) -> str:
    def line(name: str, *cells: str, speed: str) -> str:
        return f"  {name:12}{''.join(cell.rjust(11) for cell in cells)}   {speed}".rstrip() + "\n"

    text = line("engine", "median", "p90", "error", speed=f"speed over {rows[0]['label']}")
    for row in rows:
        speed = ""
        if speedup := row["speedup"]:
            interval = " ({:.2f}x to {:.2f}x)".format(*speedup["interval"]) if speedup["interval"] else ""
            speed = f"{speedup['ratio']:.2f}x{interval}, {speedup['verdict']}"
        times = (_native.format_seconds(row[field]) for field in ("median_seconds", "p90_seconds"))
        error = "" if not speedup else "mismatch" if row["error"] is None else f"{row['error']:.1e}"
        text += line(row["label"], *times, error, speed=speed)
    return text + "\n"


def compare(
    module: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    onnx: PathLike | None = None,
    export_to: PathLike | None = None,
    dynamo: bool | None = None,
    dynamic_axes: "DynamicAxes | None" = None,
    opset: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    decimal: int | None = None,
    threads: int | None = None,
    time_limit: float = 2.0,
    peers: str | Sequence[str] | None = None,
    report: PathLike | None = None,
    options: SessionOptions | None = None,
) -> CompareReport:
    """Exports `module(*args, **kwargs)`, checks the export, verifies it against the module, and times both.

    `onnx` is an export to use instead of making one, and `export_to` keeps the one that is made. `module` may also be
    the path of an ONNX model, which is then verified against its float64 run and needs no PyTorch.
    `peers` are timed too: by default onnxruntime and openvino, where installed. docs/verify.md has the rest.
    """
    if not 0 <= time_limit < math.inf:
        raise InvalidArgumentError(f"the time limit must be 0 or more seconds, not {time_limit}")
    require_safe_outputs(module, onnx, export=None if onnx else export_to, page=report)
    args = args if isinstance(args, tuple) else (args,)
    peers = choose_peers(None if peers is None else name_list(peers))
    options = copy.copy(options) if options is not None else SessionOptions()
    chosen = whole_number("threads", options.intra_op_num_threads if threads is None else threads, highest=2**31 - 1)
    options.intra_op_num_threads = chosen or _native.available_threads()
    verification = verify_options(rtol, atol, decimal, options)
    if options._overrides:
        raise InvalidArgumentError("compare gives every engine the same file, so options cannot override parts of it")
    eager = None

    with contextlib.ExitStack() as stack:
        if isinstance(module, str | os.PathLike):
            comparison = _Comparison(Path(module), options, verification)
            if len(args) == 1 and isinstance(args[0], Mapping):
                args, kwargs = (), {**args[0], **(kwargs or {})}
            tensors = dict(zip((port.name for port in comparison.session.get_inputs()), args, strict=False))
            if len(tensors) < len(args):
                raise InvalidArgumentError(f"the model takes {len(tensors)} inputs, but {len(args)} were given")
            tensors.update(kwargs or {})
            verification.inputs = input_options(comparison.feed(tensors) if tensors else None, None, None, 0)
            fields, text, page = comparison.verify("")
            tensors = tensors or _native.make_inputs(model_source(module), verification.inputs)
        else:
            from tindra import _export, _pytorch

            flat = _pytorch.FlatModule(module, args, kwargs or {})
            was_training = any(each.training for each in module.modules())
            stack.enter_context(_pytorch.inference(module, options.intra_op_num_threads))
            path = Path(onnx or export_to or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.onnx")
            traced = _export.export(flat, path, dynamic_axes or {}, dynamo, opset) if onnx is None else {}
            comparison = _Comparison(path, options, verification)
            if was_training:
                comparison.warnings.append(
                    "the module is in training mode, where dropout and batch norm give other results than an export. "
                    "It was compared in evaluation mode: call .eval() before using it"
                )
            fields, text, page = _verify_module(comparison, flat, dynamo, traced)
            tensors = flat.example()
            eager = functools.partial(flat.forward, *(tensor.clone() for tensor in tensors.values()))
        has_run = bool(fields["cases"][0]["outputs"])
        timings = comparison.time(comparison.feed(tensors), peers, time_limit, eager) if has_run else []

    shared = {"first_module": fields.get("first_module"), "warnings": fields["warnings"] + comparison.warnings}
    page |= shared | {"title": "compare", "timings": timings or None}
    fields |= shared | {"timings": [{key: row[key] for key in row if key != "spread"} for row in timings]}
    result = CompareReport(json.dumps(fields), (_timing_text(timings) if timings else "") + text, json.dumps(page))
    result._deliver(report)
    return result
