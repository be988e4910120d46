import numpy as np
from piper import PiperVoice, SynthesisConfig


def speak(folder, text):
    chunks = PiperVoice.load(folder / "voice.onnx").synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def answers(folder):
    return {"sound": speak(folder, "Hello there. This voice has no noise.")}
