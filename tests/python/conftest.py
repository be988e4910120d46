"""Fixtures for the `tindra` program and for small models."""

import importlib
import itertools
import json
import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import tindra


@pytest.fixture(scope="session")
def program():
    """The program that was built or installed with the module under test, unless TINDRA_PROGRAM names another."""
    built = Path(tindra.__file__).absolute().parents[2] / "tindra"
    installed = Path(sysconfig.get_path("scripts")) / "tindra"
    path = Path(os.environ.get("TINDRA_PROGRAM") or (built if built.is_file() else installed))
    assert path.is_file(), f"the program is neither at {built} nor at {path}: build the target `tindra`"
    return path


@pytest.fixture(scope="session")
def cli(program):
    """cli("run", path) gives the finished process, with its output as text. Keywords go to subprocess.run."""

    def run(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
        return subprocess.run([program, *map(str, arguments)], text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def cli_json(cli):
    """Adds --json, expects the exit status `status`, and gives the parsed result."""

    def run(*arguments, status=0):
        result = cli(*arguments, "--json")
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="session")
def cli_error(cli):
    """Expects exit status 2, no result and one line of error, and gives that line."""

    def run(*arguments, **options):
        result = cli(*arguments, **options)
        assert result.returncode == 2, (result.returncode, result.stdout, result.stderr)
        assert not result.stdout
        lines = [line for line in result.stderr.splitlines() if not line.startswith(("note: ", "warning: "))]
        assert len(lines) == 1 and lines[0].startswith("error: "), result.stderr
        return lines[0]

    return run


@pytest.fixture(params=["tindra", "onnxruntime"])
def ort(request):
    """Holds both modules to the same assertions."""
    return importlib.import_module(request.param)


@pytest.fixture
def make_model(tmp_path):
    """Saves a model and gives its path. The graph is in ONNX's text form, and keywords are its initializers:

    make_model("(float[n, 3] x) => (float[n, 3] y) { y = Add(x, bias) }", bias=np.float32([1, 2, 3]))

    It takes an onnx.ModelProto in place of the text too.
    """
    numbers = itertools.count()

    def save(graph, *, opset=20, **initializers):
        model = graph
        if isinstance(graph, str):
            model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {graph}')
        for name, value in initializers.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        path = tmp_path / f"model{next(numbers)}.onnx"
        onnx.save(model, path)
        return path

    return save


@pytest.fixture
def ctrl_c_interrupts():
    """A process that a script starts in the background ignores Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def endless_model(make_model):
    """Gives back `x` if `go` is false, and otherwise never ends."""
    body = "b (int64 i, bool on, float[2, 3] v) => (bool more, float[2, 3] w) { more = Identity(on)  w = Neg(v) }"
    return make_model(f'(bool go, float[2, 3] x) => (float[2, 3] y) {{ y = Loop <body = {body}> ("", go, x) }}')
