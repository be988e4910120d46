import numpy as np
import onnxruntime
from kokoro_onnx import Kokoro


def prepare(folder):
    """A voice has a style for each length of text."""
    style = np.random.default_rng(1).normal(0, 0.15, 256).astype(np.float32)
    np.savez(folder / "voices.npz", made_up=np.tile(style, (510, 1, 1)))


def answers(folder):
    voices = str(folder / "voices.npz")
    speakers = {
        "float": Kokoro(str(folder / "model.onnx"), voices),
        "quantised": Kokoro.from_session(onnxruntime.InferenceSession(folder / "model_quantized.onnx"), voices),
    }
    return {name: speaker.create("Hello there.", "made_up", trim=False)[0] for name, speaker in speakers.items()}
