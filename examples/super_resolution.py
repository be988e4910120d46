"""Enlarges a photo as a batch of 64 tiles, verified and timed against PyTorch, and saves it beside bicubic.

usage: python examples/super_resolution.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch.nn import functional

import tindra

here = Path(__file__).parent
folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)


class Upscaler(torch.nn.Module):
    """The built-in model of `tindra upscale`, with its trained weights: bicubic plus a learned correction."""

    def __init__(self) -> None:
        super().__init__()
        stored = onnx.load(here.parent / "models/upscale/upscale3x.onnx").graph.initializer
        self.weights = torch.nn.ParameterList(
            torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored if "weights" in each.name
        )

    def forward(self, luma: torch.Tensor) -> torch.Tensor:
        first, *others, bicubic = self.weights
        padded = functional.pad(luma, [2] * 4, mode="replicate")
        x = functional.conv2d(padded, first)
        for weight in others:
            x = functional.conv2d(x.relu(), weight, padding=1)
        return functional.pixel_shuffle(x + functional.conv2d(padded, bicubic), 3)


# Eight by eight tiles of 48 pixels, each with a margin for what the model sees around a pixel.
photo = Image.open(here / "astronaut.png").convert("YCbCr").resize((384, 384))
luma = torch.tensor(np.pad(np.asarray(photo)[..., 0], 9, mode="edge")) / 255
tiles = luma.unfold(0, 66, 48).unfold(1, 66, 48).reshape(64, 1, 66, 66)

model = folder / "super_resolution.onnx"
result = tindra.compare(Upscaler().eval(), tiles, export_to=model, report=folder / "super_resolution.html")
print(result)

(large,) = tindra.InferenceSession(model).run(None, {"luma": tiles.numpy()})
large = large[:, 0, 27:-27, 27:-27].reshape(8, 8, 144, 144).swapaxes(1, 2).reshape(1152, 1152)
blurred = np.asarray(photo.resize((1152, 1152), Image.Resampling.BICUBIC))
sharp = np.dstack([(255 * large).round().clip(0, 255).astype(np.uint8), blurred[..., 1:]])
both = Image.frombytes("YCbCr", (2304, 1152), np.hstack([blurred, sharp]).tobytes())
both.convert("RGB").save(folder / "super_resolution.png")
print(f"Bicubic is on the left of {folder / 'super_resolution.png'}, and the model on the right.")
sys.exit(0 if result else 1)
