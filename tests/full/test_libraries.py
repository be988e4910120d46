"""Libraries built on onnxruntime give the same answers on Tindra. Their scripts are in libraries/."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from catalog import relative_error, shipped_folder
from shipped import MINILM, SMOLLM

ROOT = Path(__file__).parents[2]
LIBRARIES_PYTHON = ROOT / "build" / "libraries-env" / "bin" / "python"
TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


@pytest.fixture
def on_both(tmp_path):
    """Gives Tindra's answers and onnxruntime's. By default Tindra's process has no onnxruntime installed."""

    def run(library, engine="tindra-alone", python=LIBRARIES_PYTHON, binds=False):
        assert Path(python).exists(), "`make test-libraries` creates the libraries' environment"
        answers = {}
        for each in ("onnxruntime", engine):
            runner = Path(__file__).with_name("libraries") / "runner.py"
            subprocess.run([python, runner, f"use_{library}", each, tmp_path], check=True)
            answers[each] = dict(np.load(tmp_path / f"{each}.npz"))
            assert answers[each].pop("on_onnxruntime") == (each == "onnxruntime")
            runs, bound_runs = answers[each].pop("calls")
            assert runs > 0 and (bound_runs > 0) == binds
        return answers[engine], answers["onnxruntime"]

    return run


def assert_agree(ours, theirs, limit=1e-4):
    """Text and whole numbers are equal, and the rest is within a relative error."""
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert expected.size > 0, name
        if expected.dtype.kind == "f":
            assert relative_error(ours[name], expected) < limit, name
        else:
            np.testing.assert_array_equal(ours[name], expected, name)


@pytest.fixture
def onnx_minilm(download, tmp_path):
    for name in ("onnx/model.onnx", *TOKENIZER):
        folder = download("Xenova/all-MiniLM-L6-v2", name).parent
    (tmp_path / "minilm").symlink_to(folder)


@pytest.fixture
def piper_voice(download, tmp_path):
    for suffix in ("onnx", "onnx.json"):
        voice = download("rhasspy/piper-voices", f"en/en_US/ljspeech/medium/en_US-ljspeech-medium.{suffix}")
        (tmp_path / f"voice.{suffix}").symlink_to(voice)


def test_fastembed_with_the_module_swapped(on_both, onnx_minilm):
    ours, theirs = on_both("fastembed", "tindra-swapped", sys.executable)
    assert ours["embeddings"].shape == (3, 384)
    assert_agree(ours, theirs)


def test_piper(on_both, piper_voice):
    ours, theirs = on_both("piper", python=sys.executable)
    assert len(ours["sound"]) > 22050
    assert_agree(ours, theirs, 1e-3)


def test_sentence_transformers(on_both, download, tmp_path):
    for name in ("1_Pooling/config.json", "model.safetensors", "modules.json", "sentence_bert_config.json", *TOKENIZER):
        folder = download(MINILM, name).parent
    (tmp_path / "minilm").symlink_to(folder)
    ours, theirs = on_both("sentence_transformers")
    assert ours["exported"].shape == (3, 384)
    assert_agree(ours, theirs)


@pytest.mark.parametrize("engine", ["tindra-alone", "tindra-swapped"])
def test_optimum_encoders(on_both, engine):
    ours, theirs = on_both("optimum_encoders", engine, binds=True)
    assert_agree(ours, theirs)


def test_optimum_generate(on_both, download, tmp_path):
    if not (shipped_folder() / "smollm2").exists():
        download(SMOLLM, "model.safetensors")
        subprocess.run([LIBRARIES_PYTHON, ROOT / "bench" / "shipped.py", shipped_folder(), "smollm2"], check=True)
    (tmp_path / "smollm2").symlink_to(shipped_folder() / "smollm2")
    ours, theirs = on_both("optimum_generate", binds=True)
    assert "Paris" in str(ours["text"])
    assert_agree(ours, theirs)


def test_optimum_tools(on_both, onnx_minilm):
    ours, theirs = on_both("optimum_tools", "tindra")
    assert relative_error(ours.pop("quantised"), theirs.pop("quantised")) < 0.1
    assert_agree(ours, theirs)


def decibels(sound):
    """By band and by time."""
    power = np.abs(scipy.signal.stft(sound, nperseg=2048)[2][:-1]) ** 2
    return 10 * np.log10(power.reshape(8, 128, -1).mean(axis=1) + 1e-9)


def test_kokoro(on_both, download, tmp_path):
    for name in ("model.onnx", "model_quantized.onnx"):
        (tmp_path / name).symlink_to(download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{name}"))
    ours, theirs = on_both("kokoro")
    # The network reads the phases of nearly empty bins, which rounding decides. So the waves differ, even between
    # onnxruntime's own levels of optimisation, and the loudness of each band is compared.
    assert len(ours["float"]) == len(theirs["float"]) > 24000
    assert np.abs(decibels(ours["float"]) - decibels(theirs["float"])).mean() < 2.5
    # Quantised steps also change the lengths of phonemes.
    assert len(ours["quantised"]) == pytest.approx(len(theirs["quantised"]), rel=0.1)
    assert np.abs(decibels(ours["quantised"]).mean(axis=1) - decibels(theirs["quantised"]).mean(axis=1)).max() < 4


def test_rapidocr(on_both):
    ours, theirs = on_both("rapidocr")
    assert list(ours["lines"]) == ["Invoice number 20481", "Total due: 316.50 EUR", "Thank you"]
    assert_agree(ours, theirs)


def test_silero_vad(on_both, piper_voice):
    ours, theirs = on_both("silero_vad")
    assert ours["speech"].shape == (2, 2)
    assert_agree(ours, theirs)


def test_magika(on_both):
    ours, theirs = on_both("magika")
    assert list(ours["labels"]) == ["png", "python"]
    assert_agree(ours, theirs)


def test_ultralytics(on_both):
    ours, theirs = on_both("ultralytics")
    assert len(set(ours["detect scores"])) == 20
    assert_agree(ours, theirs, 1e-3)


def test_insightface(on_both):
    ours, theirs = on_both("insightface")
    assert ours["embedding"].shape == (3, 512)
    assert_agree(ours, theirs, 1e-3)


def test_rembg(on_both):
    ours, theirs = on_both("rembg")
    assert ours["alpha"].std() > 10
    assert_agree(ours, theirs, 1e-3)
