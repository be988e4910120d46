"""No output replaces a model, its weights or an input."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import tindra
from tindra._outputs import require_safe_outputs
from tindra.errors import InvalidArgumentError

X = np.ones((1, 64), np.float32)


@pytest.fixture(autouse=True)
def folder(make_model, tmp_path, monkeypatch):
    def product(name, value, **external):
        graph = "(float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }"
        model = onnx.load(make_model(graph, w=np.full((64, 64), value, np.float32)))
        onnx.save(model, name, save_as_external_data=bool(external), **external)

    monkeypatch.chdir(tmp_path)
    os.makedirs("zoo/test_data_set_0")
    for value, name in enumerate(["a.onnx", "b.onnx", "zoo/model.onnx", "graph.pb"], 1):
        product(name, value)
    product("m.onnx", 5, location="m.onnx.data")
    tindra.compile("a.onnx", "a.tindra")
    np.save("x.npy", X)
    for name in "input_0.pb", "output_0.pb":
        onnx.save_tensor(onnx.numpy_helper.from_array(X), f"zoo/test_data_set_0/{name}")
    Image.new("RGB", (8, 8)).save("p.png")
    Path("notes.txt").write_text("my notes\n")
    Path("config.json").write_text('{"layers": 3}')
    os.symlink("m.onnx.data", "soft.onnx")
    os.symlink("a.onnx", "soft.html")
    os.symlink("p.png", "p_3x.png")
    os.link("x.npy", "hard.npy")


def everything():
    return {path: (path.is_symlink(), path.read_bytes()) for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("bench --report a.onnx b.onnx", "'a.onnx': it holds an ONNX model, and the output is a web page"),
        ("bench --trace a.tindra b.onnx", "it holds a compiled model"),
        ("bench b.onnx --report soft.html", "it holds an ONNX model"),
        ("bench b.onnx --report m.onnx.data", "it holds other data"),
        ("bench b.onnx --report notes.txt", "it holds other text"),
        ("bench b.onnx --trace config.json", "it holds other data"),
        ("bench b.onnx a.onnx --trace zoo/../a.onnx", "one of the files to be read"),
        ("bench b.onnx --trace new --report ./new", "two outputs"),
        ("verify --report x.npy a.onnx", "it holds tensors"),
        ("verify a.onnx --against b.onnx --report b.onnx", "one of the files to be read"),
        ("verify zoo/model.onnx --against a.onnx --save-case zoo", "one of the files to be read"),
        ("verify b.onnx --against a.onnx --save-case zoo", "no part of an earlier saved case"),
        ("verify b.onnx --save-case a.onnx", "not a folder"),
        ("optimize m.onnx m.onnx.data", "it holds the weights of 'm.onnx'"),
        ("optimize m.onnx soft.onnx", "it holds the weights of 'm.onnx'"),
        ("optimize a.onnx m.onnx.data", "it holds other data"),
        ("optimize a.onnx x.npy -i x.npy", "one of the files to be read"),
        ("extract m.onnx m.onnx.data", "it holds the weights"),
        ("compile m.onnx m.onnx.data", "it holds the weights"),
        ("compile a.onnx b.onnx", "it holds an ONNX model, and the output is a compiled model"),
        ("run a.onnx -i x=x.npy -o hard.npy", "one of the files to be read"),
        ("run a.onnx -o graph.pb", "it holds an ONNX model"),
        ("run a.onnx -i zoo/test_data_set_0 -o zoo/test_data_set_0/input_0.pb", "one of the files to be read"),
        ("upscale p.png -o ./p.png", "one of the files to be read"),
        ("upscale p.png", "'p_3x.png': it is one of the files to be read"),
    ],
)
def test_commands_refuse(cli_error, command, reason):
    before = everything()
    assert reason in cli_error(*shlex.split(command))
    assert everything() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: tindra.bench("b.onnx", report="a.onnx"),
        lambda: tindra.bench("b.onnx", trace=Path("x.npy"), inputs={"x": "x.npy"}),
        lambda: tindra.verify("b.onnx", report="a.onnx"),
        lambda: tindra.verify("b.onnx", against="a.onnx", save_case="zoo"),
        lambda: tindra.verify("b.onnx").save("a.onnx"),
        lambda: tindra.compare("b.onnx", report="a.onnx"),
        lambda: tindra.compare(object(), export_to="x.npy"),
        lambda: tindra.optimize("m.onnx", "m.onnx.data"),
        lambda: tindra.optimize(Path("a.onnx").read_bytes(), "m.onnx.data"),
        lambda: tindra.extract("m.onnx", "soft.onnx"),
        lambda: tindra.compile("a.onnx", "b.onnx"),
        lambda: tindra.InferenceSession("m.onnx", tindra.SessionOptions(optimized_model_filepath="m.onnx.data")),
    ],
)
def test_functions_refuse(call):
    before = everything()
    with pytest.raises(InvalidArgumentError, match="will not replace"):
        call()
    assert everything() == before


def test_an_export_spares_the_weights_of_a_renamed_model():
    require_safe_outputs(export="m.onnx")
    os.rename("m.onnx", "kept.onnx")
    with pytest.raises(InvalidArgumentError, match=r"will not replace 'm\.onnx\.data'"):
        tindra.compare(object(), export_to="m.onnx")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("bench a.onnx --runs 1 --report page --trace trace", 0),
        ("verify b.onnx --against a.onnx --save-case case --report /dev/null", 1),
        ("optimize a.onnx b.onnx", 0),
        ("optimize m.onnx ./m.onnx --external-data", 0),
        ("extract a.onnx a.onnx", 0),
        ("compile b.onnx a.tindra", 0),
        ("compile b.onnx b.onnx", 0),
        ("run a.onnx -o x.npy", 0),
        ("run a.onnx -o y.npz", 0),
        ("run a.onnx -i zoo/test_data_set_0 -o zoo/test_data_set_0", 0),
        ("upscale p.png -o large.jpg", 0),
    ],
)
def test_an_output_replaces_its_own_kind(cli, command, status):
    for _ in range(2):
        result = cli(*shlex.split(command))
        assert result.returncode == status, result.stderr


def test_a_placeholder_is_replaced():
    Path("empty").touch()
    Path("trace.json").write_text("to be done")
    tindra.bench("a.onnx", time_limit=0.01, report="empty", trace="trace.json")
    assert "<html" in Path("empty").read_text() and json.loads(Path("trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("content", [b'{"a": 1}', b'\xef\xbb\xbf{"a": 1}', b'// mine\n{"a": 1}'])
def test_json_of_the_users_own_is_kept(cli_error, content):
    Path("settings.json").write_bytes(content)
    assert "settings.json" in cli_error("inspect", "a.onnx", "-o", "settings.json")
    assert Path("settings.json").read_bytes() == content


def test_a_saved_case_is_not_replaced_while_it_is_read(cli_error):
    tindra.verify("b.onnx", against="a.onnx", save_case="case")
    assert "one of the files to be read" in cli_error("verify", "b.onnx", "--expect", "case", "--save-case", "case")
