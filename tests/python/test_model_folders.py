"""A model given as a folder, or as an entry of Hugging Face's cache."""

import hashlib
import os
import pickle
import shlex

import numpy as np
import onnx
import pytest

import tindra

WEIGHTS = np.arange(1200, dtype=np.float32).reshape(3, 400)


@pytest.fixture
def save(make_model):
    """Writes a model whose weights are external, and whose output is `factor` times the usual."""

    def run(path, factor=1):
        model = onnx.load(make_model("(float[n, 3] x) => (float[n, 400] y) { y = MatMul(x, w) }", w=WEIGHTS * factor))
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path, save_as_external_data=True, location=path.name + "_data")
        return path

    return run


@pytest.fixture
def entry(save, tmp_path):
    """Two revisions, of which `new` is the current one. All files are links to blobs."""
    folder = tmp_path / "hub" / "models--org--name"
    (folder / "blobs").mkdir(parents=True)
    for revision, factor in [("old", 2), ("new", 1)]:
        for file in list(save(folder / "snapshots" / revision / "onnx" / "model.onnx", factor).parent.iterdir()):
            blob = folder / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest()
            file.replace(blob)
            file.symlink_to(os.path.relpath(blob, file.parent))
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text("new")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("part", "factor"), [("", 1), ("snapshots/new", 1), ("snapshots/old/onnx/", 2)])
def test_a_cache_entry_means_its_current_snapshot(cli_json, entry, part, factor):
    result = cli_json("run", f"{entry}/{part}", "-i", "x=1,0,0")
    assert result["outputs"][0]["max"] == 399 * factor
    assert result["model"].endswith("/onnx/model.onnx")


def test_an_older_snapshot_serves_if_the_current_one_has_no_model(cli, entry):
    for file in list((entry / "snapshots/new/onnx").iterdir()):
        file.unlink()
    assert f"note: the model is {entry}/snapshots/old/onnx/model.onnx\n" in cli("run", entry).stderr


def test_every_command_takes_a_folder_and_leaves_it_alone(cli, entry, tmp_path):
    before = contents(entry)
    for call in [
        ["inspect", entry],
        ["check", entry],
        ["verify", entry, "--against", entry],
        ["bench", entry, entry / "snapshots/old", "--runs", 1],
        ["optimize", entry, "a.onnx"],
        ["quantize", entry, "b.onnx", "--to", "float16", "--time-limit", 0],
        ["extract", entry, "c.onnx"],
        ["compile", entry, "d.tindra"],
    ]:
        result = cli(*call, cwd=tmp_path)
        assert result.returncode == 0, (call, result.stderr)
    assert contents(entry) == before


def test_python_takes_a_folder(entry, tmp_path):
    x = np.float32([[1, 0, 0]])
    session = tindra.InferenceSession(entry)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, {"x": x})[0], WEIGHTS[:1])
    assert tindra.check(str(entry)) and tindra.verify(entry, against=entry)
    assert tindra.compare(entry, peers=[], time_limit=0)
    assert tindra.inspect(entry).parameters == WEIGHTS.size
    assert tindra.optimize(entry, tmp_path / "small.onnx").passed


def test_outputs_replace_neither_the_folder_nor_its_weights(cli_error, entry):
    before, data = contents(entry), entry / "snapshots/new/onnx/model.onnx_data"
    assert "it is a folder. Name the file to write" in cli_error("optimize", entry, entry)
    assert "it holds the weights of" in cli_error("optimize", entry, "-o", data)
    with pytest.raises(tindra.errors.InvalidArgumentError, match="it holds the weights of"):
        tindra.optimize(entry, data)
    assert contents(entry) == before


def test_several_models_are_listed_to_be_pasted(cli_error, cli_json, save, tmp_path):
    folder = tmp_path / "my models"
    models = [save(folder / "it's.onnx"), save(folder / "onnx" / "model_int8.ONNX")]
    save(folder / ".cache" / "copy.onnx")
    cause, listed = cli_error("run", folder).split("Name one of these: ")
    assert "holds 2 models" in cause and shlex.split(listed) == [str(model) for model in models]
    with pytest.raises(tindra.errors.InvalidArgumentError, match="holds 2 models"):
        tindra.inspect(folder)


def test_a_compiled_file_serves_only_where_there_is_no_onnx(cli_json, save, tmp_path):
    model = save(tmp_path / "folder" / "model.onnx")
    tindra.compile(model, model.with_suffix(".tindra"))
    assert cli_json("run", model.parent)["model"] == str(model)
    model.unlink()
    assert cli_json("run", model.parent)["model"] == str(model.with_suffix(".tindra"))


@pytest.mark.parametrize(
    ("name", "advice"),
    [("config.json", "Check the path"), ("model.safetensors", "ONNX version"), ("model.ort", "ORT_DISABLE_ALL")],
)
def test_a_folder_without_a_model(cli_error, tmp_path, name, advice):
    (tmp_path / name).write_text("{}")
    (tmp_path / "loop").symlink_to(tmp_path)
    error = cli_error("inspect", tmp_path)
    assert "a folder with no .onnx file" in error and advice in error


def test_a_cache_entry_whose_blobs_are_gone(cli_error, entry):
    for blob in (entry / "blobs").iterdir():
        blob.unlink()
    assert "is a link to a file that is missing. Download the model again" in cli_error("run", entry)
