"""The scripts in examples/ run, and do what they say."""

import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from compare import import_engine

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example that writes to tmp_path, and gives what it printed."""
    for peer in ("onnxruntime", "openvino"):
        import_engine(peer)

    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), str(tmp_path)])
        try:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        except SystemExit as end:
            assert end.code == 0, capsys.readouterr().out
        return capsys.readouterr().out

    return run_example


def test_mnist(run):
    text = run("mnist.py")
    assert "within 5 decimals" in text and "speed over PyTorch" in text and "the same answer" in text


def test_super_resolution(run, tmp_path):
    assert "float32 [64, 1, 198, 198], passed" in run("super_resolution.py")
    bicubic, model = np.hsplit(np.float32(Image.open(tmp_path / "super_resolution.png").convert("L")), 2)
    assert np.abs(model - bicubic).mean() < 4
    assert np.square(np.diff(model)).mean() > 1.05 * np.square(np.diff(bicubic)).mean()


def test_fuse_conv_bn(run, tmp_path):
    text = run("fuse_conv_bn.py")
    assert float(text.split("Relative error of fusing: ")[1].split()[0]) < 1e-5 and "the speed of" in text
    stem, fused = ([n.op_type for n in onnx.load(tmp_path / f"{name}.onnx").graph.node] for name in ("stem", "fused"))
    assert "BatchNormalization" in stem and fused == ["Conv"]


def test_swinir(run, workload):
    assert "19 x 27 becomes 76 x 108" in run("swinir.py", workload("swinir") / "model.onnx")
