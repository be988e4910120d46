"""Libraries built on onnxruntime give the same answers with only the module swapped."""

import subprocess
import sys

import numpy as np

from catalog import relative_error

SWAP = """
import importlib, sys, numpy as np
engine = sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
"""

FASTEMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, ModelSource(hf="Xenova/all-MiniLM-L6-v2"), dim=384)
embedder = TextEmbedding("minilm", specific_model_path=sys.argv[3], cache_dir=sys.argv[4])
assert type(embedder.model.model) is engine.InferenceSession
texts = ["A man is playing a guitar.", "Rates rose by a quarter of a point on Tuesday, the bank said.", "Café?"]
np.save(sys.argv[2], list(embedder.embed(texts, batch_size=2)))
"""

PIPER = """
from piper import PiperVoice, SynthesisConfig
voice = PiperVoice.load(sys.argv[3])
assert type(voice.session) is engine.InferenceSession
chunks = voice.synthesize("Hello there. This voice has no noise.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
np.save(sys.argv[2], np.concatenate([chunk.audio_float_array for chunk in chunks]))
"""


def on_both_engines(script, folder, *arguments):
    for engine in ("tindra", "onnxruntime"):
        subprocess.run([sys.executable, "-c", SWAP + script, engine, folder / f"{engine}.npy", *arguments], check=True)
        yield np.load(folder / f"{engine}.npy")


def test_fastembed(download, tmp_path):
    for name in (
        "onnx/model.onnx",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "config.json",
    ):
        folder = download("Xenova/all-MiniLM-L6-v2", name).parent
    ours, theirs = on_both_engines(FASTEMBED, tmp_path, folder, tmp_path)
    assert ours.shape == (3, 384) and relative_error(ours, theirs) < 1e-4


def test_piper(download, tmp_path):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download("rhasspy/piper-voices", f"{voice}.json")
    ours, theirs = on_both_engines(PIPER, tmp_path, download("rhasspy/piper-voices", voice))
    assert len(ours) > 22050 and relative_error(ours, theirs) < 1e-3
