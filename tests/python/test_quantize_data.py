"""`tindra quantize` as a command: the data that it reads, decoders, and what it reports."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest
from decoders import random_ids, serialized
from PIL import Image
from quantizable import encoder, images, network, normal, quantize, tokens

import tindra
from tindra.errors import InvalidArgumentError

UNTIMED = ("--time-limit", 0)
PAIR = "(float[n, 64] x, float[n, 64] bias) => (float[n, 64] y) { p = MatMul(x, w)  y = Add(p, bias) }"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def save_safetensors(path, image):
    header = json.dumps({"image": {"dtype": "F32", "shape": image.shape, "data_offsets": [0, image.nbytes]}})
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + image.tobytes())


def save_folder(path, image):
    (path / "more").mkdir(parents=True)
    np.save(path / "a.npy", image[:5])
    np.savez(path / "b.npz", image=image[5:31])
    (path / "more" / "test_data_set_0").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(image[31:]), path / "more" / "test_data_set_0" / "input_0.pb")
    (path / "README").write_text("Where these came from")


SAVERS = {
    "x.npy": np.save,
    "double.npy": lambda path, image: np.save(path, np.float64(image)),
    "fortran.npy": lambda path, image: np.save(path, np.asfortranarray(image)),
    "batches.npy": lambda path, image: np.save(path, image[:, None]),
    "x.npz": lambda path, image: np.savez(path, image=image),
    "compressed.npz": np.savez_compressed,
    "x.safetensors": save_safetensors,
    "folder": save_folder,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_data_gives_the_same_model(cli_json, make_model, tmp_path, out, name):
    model, data = network(make_model), images(0)
    SAVERS[name](tmp_path / name, data["image"])
    report = cli_json("quantize", model, out, "--data", tmp_path / name, *UNTIMED)
    assert report["samples"] == {"calibration": 16, "check": 16, "made_up": False} and not report["warnings"]
    assert ("README" in "".join(report["notes"])) == (name == "folder")
    assert out.read_bytes() == quantize(model, data=data)[0].read_bytes()


def test_a_folder_of_pictures(cli_json, make_model, tmp_path, out):
    (tmp_path / "photos").mkdir()
    for index in range(16):
        pixels = np.random.default_rng(index).integers(0, 256, (20 + index, 30, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index}.{'png' if index % 3 else 'jpg'}")
    report = cli_json("quantize", network(make_model), out, "--data", f"image={tmp_path / 'photos'}", *UNTIMED)
    assert report["samples"]["check"] == 8 and "a picture of" in report["notes"][0]


def test_samples_of_different_lengths_and_a_fixed_batch(make_model):
    ragged = [{"ids": tokens(index, 1)["ids"][:, : 8 + index]} for index in range(16)]
    assert quantize(encoder(make_model), data=ragged)[1].samples.check == 8
    fixed = make_model("(float[4, 64] x) => (float[4, 64] y) { y = MatMul(x, w) }", w=normal(0, 64, 64))
    assert quantize(fixed, data={"x": normal(1, 80, 64)})[1].samples.check == 10


def test_several_inputs(cli_json, make_model, tmp_path, out):
    model = make_model(PAIR, w=normal(0, 64, 64))
    np.save(tmp_path / "x.npy", normal(1, 64, 64))
    np.save(tmp_path / "bias.npy", normal(2, 1, 64))
    first = ("quantize", model, out, *UNTIMED, "--data", tmp_path / "x.npy")
    assert cli_json(*first, "--data", f"bias={tmp_path / 'bias.npy'}")["warnings"] == []
    assert cli_json(*first)["warnings"] == ["the data has nothing for input 'bias', which is made up"]
    with pytest.raises(InvalidArgumentError, match="20 samples for input 'bias', but 64 for 'x'"):
        quantize(model, data={"x": normal(1, 64, 64), "bias": normal(2, 20, 64)})


def test_data_that_is_too_little_or_does_not_fit(cli_json, cli_error, make_model, tmp_path, out):
    model, image, path = network(make_model), images(0)["image"], tmp_path / "data.npy"
    spoilt = image.copy()
    spoilt[7, 1, 2, 3] = np.inf
    for data, cause in [
        (image[:1], "one sample, and at least two are needed"),
        (image[:0], "has no samples for input 'image'"),
        (image.transpose(0, 2, 3, 1), "[32, 16, 16, 3], which is no stack of samples for float32 [n, 3, 16, 16]"),
        (np.uint8(image), "uint8"),
        (spoilt, f"sample 7 of '{path}': input 'image' holds NaN or infinity"),
    ]:
        np.save(path, data)
        assert cause in cli_error("quantize", model, out, "--data", path)
    np.savez(tmp_path / "cut.npz", image=image)
    os.truncate(tmp_path / "cut.npz", 5000)
    assert "truncated" in cli_error("quantize", model, out, "--data", tmp_path / "cut.npz")
    (tmp_path / "empty").mkdir()
    assert "has no tensors, pictures or sounds" in cli_error("quantize", model, out, "--data", tmp_path / "empty")
    assert "cannot" in cli_error("quantize", model, out, "--data", tmp_path / "missing.npy")
    np.save(path, tokens(0)["ids"] + 1000)
    assert "node 'embed'" in cli_error("quantize", encoder(make_model), out, "--data", path)
    assert not out.exists()
    np.save(path, image[:6])
    assert "6 samples are too few" in cli_json("quantize", model, out, "--data", path, *UNTIMED)["warnings"][0]


def test_it_replaces_neither_its_data_nor_a_model_with_a_page(cli_error, make_model, tmp_path, out):
    model, data = network(make_model), tmp_path / "data.npy"
    np.save(data, images(0)["image"])
    assert "will not replace" in cli_error("quantize", model, data, "--data", data)
    assert "will not replace" in cli_error("quantize", model, out, "--report", model)
    with pytest.raises(InvalidArgumentError, match="will not replace"):
        tindra.quantize(model, data, data=[data])


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_memory_does_not_grow_with_the_samples(program, make_model, tmp_path, out, suffix):
    graph = "(float[n, 1024, 64] x) => (float[n, 1024, 64] y) { y = MatMul(x, w) }"
    model, path, peaks = make_model(graph, w=normal(0, 64, 64)), tmp_path / f"data{suffix}", []
    # A child's peak starts at its parent's, so a small process stands between.
    measure = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    for count in 32, 256:
        (np.save if suffix == ".npy" else np.savez)(path, np.tile(normal(1, 16, 1024, 64), (count // 16, 1, 1)))
        command = [sys.executable, "-c", measure, program, "quantize", model, out, "--data", path, "--time-limit", "0"]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        assert "within the budget" in printed
        peaks.append(1024 * int(printed.split()[-1]))
    assert peaks[1] - peaks[0] < path.stat().st_size / 8


def test_the_text_the_page_and_the_exit_status(cli, make_model, tmp_path, out):
    model, data, page = network(make_model), tmp_path / "data.npy", tmp_path / "report.html"
    np.save(data, images(0)["image"])
    done = cli("quantize", model, out, "--data", data, "--time-limit", 0.05, "--report", page, "--external-data")
    assert done.returncode == 0, done.stderr
    for part in "depthwise", "7 in static int8", "times smaller", "times as fast", "logits: cosine", "(the default)":
        assert part in done.stdout
    assert "depthwise" in page.read_text() and tindra.check(out)
    out.unlink()
    failed = cli("quantize", model, out, "--data", data, "--min-cosine", 1)
    assert failed.returncode == 1 and "Nothing was written" in failed.stdout and not out.exists()


@pytest.mark.parametrize("to", ["int8", "int4", "float16"])
@pytest.mark.parametrize("style", ["llama", "gpt2", "group_query"])
def test_a_decoder_needs_only_ids_and_still_decodes(out, style, to):
    data = {"input_ids": random_ids(32, 16)}
    report = tindra.quantize(serialized(style), out, to=to, data=data, max_error=0.3, time_limit=0)
    assert [output.name for output in report.outputs] == ["logits"] and not report.warnings
    assert set(report.forms) <= {"8-bit weights", "4-bit weights", "float16", "float32"}
    logits = []
    for model in out, serialized(style):
        decoder = tindra.Decoder(model)
        decoder.feed(random_ids(1, 12, seed=1))
        logits.append(np.stack([decoder.feed([[token]]) for token in range(8)]))
        assert decoder.appends_in_place == tindra.Decoder(serialized(style)).appends_in_place
    limit = {"int8": 0.05, "int4": 0.4, "float16": 0.01}[to]
    assert 0 < np.linalg.norm(logits[0] - logits[1]) < limit * np.linalg.norm(logits[1])


@pytest.mark.filterwarnings("ignore:the result is smaller")
def test_a_decoder_is_timed_by_the_token(out):
    report = tindra.quantize(serialized("llama"), out, data={"input_ids": random_ids(16, 16)}, time_limit=0.02)
    assert report.timed == "token" and report.speedup.ratio > 0 and report.after.median_seconds > 0
