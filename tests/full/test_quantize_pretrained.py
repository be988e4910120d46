"""Pretrained models meet their budgets in both engines, on photos and text that the quantiser did not see."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import quantizing_inputs
from catalog import shipped_folder
from quantizing import CASES, ENGINES, run_case
from shipped import SMOLLM

pytestmark = pytest.mark.filterwarnings("ignore")


def check(case, folder, least_ratio):
    outcome = run_case(replace(case, peers={"default": case.peers["default"]}), folder)
    assert outcome.report.before.bytes > least_ratio * outcome.report.after.bytes
    assert outcome.sizes["tindra"] < 1.1 * outcome.sizes["default"]
    for engine in ENGINES:
        assert outcome.closeness["tindra", engine].cosine >= case.min_cosine
        assert outcome.closeness["tindra", engine].cosine > outcome.closeness["default", engine].cosine


@pytest.mark.parametrize(
    ("name", "repo", "file"),
    [
        ("resnet50", quantizing_inputs.RESNET, "model.safetensors"),
        ("minilm", quantizing_inputs.MINILM, "onnx/model.onnx"),
        ("distilbert", quantizing_inputs.DISTILBERT, "model.safetensors"),
    ],
)
def test_int8_is_closer_than_onnxruntimes_at_its_size(download, tmp_path, name, repo, file):
    download(repo, file)
    check(CASES[name], tmp_path, 3.5)


def test_a_decoder_in_four_bits(download, tmp_path):
    """onnxruntime-genai's export, since optimum's needs an environment of its own."""
    name = "smollm2_genai"
    if not (shipped_folder() / name).exists():
        download(SMOLLM, "model.safetensors")
        script = Path(quantizing_inputs.__file__).with_name("shipped.py")
        subprocess.run([sys.executable, script, shipped_folder(), name], check=True)
    check(replace(CASES["smollm2_int4"], load=partial(quantizing_inputs.decoder, name)), tmp_path, 4)
