import numpy as np
import scipy.signal
import silero_vad
import torch
from use_piper import speak


def prepare(folder):
    """Two utterances at 16 kHz, with a second of faint noise around each."""
    said = [scipy.signal.resample_poly(speak(folder, text), 320, 441) for text in ("Good morning.", "Is anyone there?")]
    pause = np.zeros(16000)
    sound = np.concatenate([pause, said[0], pause, said[1], pause])
    np.save(folder / "sound.npy", (sound + np.random.default_rng(0).normal(0, 1e-3, len(sound))).astype(np.float32))


def spans(stamps):
    return [[stamp["start"], stamp["end"]] for stamp in stamps]


def answers(folder):
    sound = torch.from_numpy(np.load(folder / "sound.npy"))
    model, sequence = silero_vad.load_silero_vad(onnx=True), silero_vad.load_silero_vad(sequence=True)
    return {
        "speech": spans(silero_vad.get_speech_timestamps(sound, model)),
        "batch": model.audio_forward(torch.stack([sound, sound.flip(0)]), 16000),
        "8 kHz": model.audio_forward(sound[::2], 8000),
        "opset 15": silero_vad.load_silero_vad(onnx=True, opset_version=15).audio_forward(sound, 16000),
        "sequence": sequence.audio_forward(sound.numpy(), max_frames=64),
    }
