"""Trains the default model of `tindra upscale` and writes it as ONNX.

    python models/upscale/train.py              train, write upscale3x.onnx beside this file, and score it
    python models/upscale/train.py --score-only score the file that is there

Needs torch, onnx, onnxruntime, pillow and scikit-image. README.md gives the method and credits the photos.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import skimage.data
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw
from PIL.Image import Resampling
from torch import Tensor, nn
from torch.nn import functional

SCALE = 3
WIDTH = 32
HIDDEN_LAYERS = 6
EDGE = 2  # The first layer and the bicubic branch are 5 x 5.
PATCH = 32
BATCH = 12

# Each photo's share of the patches. Sharp everyday scenes teach more than textures and microscopy do.
TRAINING_PHOTOS = {
    "camera": 5.0,
    "coffee": 6.0,
    "brick": 1.0,
    "grass": 1.0,
    "gravel": 1.5,
    "immunohistochemistry": 1.0,
    "hubble_deep_field": 0.5,
    "retina": 0.5,
}
DRAWINGS = 16
DRAWING_SHARE = 0.4
HELD_OUT_PHOTOS = ["astronaut", "chelsea", "coins", "rocket", "text"]

# Nobody knows how a real photo was sampled, so the model sees several filters, with and without JPEG damage.
FILTERS = {Resampling.BICUBIC: 0.45, Resampling.BOX: 0.2, Resampling.LANCZOS: 0.2, Resampling.BILINEAR: 0.15}
JPEG_SHARE = 0.2

Plane = NDArray[np.float32]


def load_luma(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("L")


def to_plane(image: Image.Image) -> Plane:
    return np.asarray(image, dtype=np.float32) / np.float32(255)


def shrink(image: Image.Image, kernel: Resampling, jpeg_quality: int | None = None) -> tuple[Image.Image, Image.Image]:
    """Returns a small image and the crop of `image` that is exactly SCALE times its size."""
    width, height = image.width // SCALE, image.height // SCALE
    large = image.crop((0, 0, width * SCALE, height * SCALE))
    small = large.resize((width, height), kernel)
    if jpeg_quality is not None:
        encoded = io.BytesIO()
        small.save(encoded, "JPEG", quality=jpeg_quality)
        small = Image.open(encoded)
    return small, large


def draw_shapes(rng: np.random.Generator) -> Image.Image:
    """Overlapping discs, polygons and lines of all sizes: the clean edges at every angle that eight photos lack."""
    size = 1536
    canvas = Image.new("L", (size, size), 128)
    pen = ImageDraw.Draw(canvas)
    for radius in sorted(9 / np.sqrt(rng.uniform(0.0005, 1, 2500)), reverse=True):
        centre = rng.uniform(0, size, 2)
        shade = int(np.clip(rng.normal(128, 55), 0, 255))
        shape = rng.random()
        if shape < 0.45:
            extent = radius * rng.uniform(0.6, 1.4, 2)
            pen.ellipse([*(centre - extent), *(centre + extent)], fill=shade)
        elif shape < 0.9:
            pen.polygon((centre + rng.normal(0, radius * 1.3, (3, 2))).ravel().tolist(), fill=shade)
        else:
            ends = centre + rng.normal(0, radius * 5, (2, 2))
            pen.line(ends.ravel().tolist(), fill=shade, width=int(rng.integers(3, 14)))
    side = int(rng.integers(400, 600))
    drawing = canvas.resize((side, side), Resampling.BILINEAR if rng.random() < 0.5 else Resampling.BICUBIC)
    texture = load_luma(str(rng.choice(["gravel", "grass", "immunohistochemistry"]))).resize((side, side))
    return Image.blend(drawing, texture, rng.uniform(0, 0.3))


class Patches:
    """Random pairs of small and large patches, cut from many differently degraded copies of each source."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.pairs: list[tuple[Plane, Plane]] = []
        sources = [(load_luma(name), share, 48) for name, share in TRAINING_PHOTOS.items()]
        sources += [(draw_shapes(rng), DRAWING_SHARE, 6) for _ in range(DRAWINGS)]
        shares = []
        for image, share, copies in sources:
            self.pairs += [self.degrade(image) for _ in range(copies)]
            shares += [share / copies] * copies
        self.shares = np.array(shares) / sum(shares)

    def degrade(self, image: Image.Image) -> tuple[Plane, Plane]:
        rng = self.rng
        zoom = min(rng.uniform(0.55, 1.15), 700 / image.width)
        if zoom < 1:
            stretch = rng.uniform(0.85, 1)
            image = image.resize((int(image.width * zoom), int(image.height * zoom * stretch)), Resampling.LANCZOS)
        image = image.crop((int(rng.integers(SCALE)), int(rng.integers(SCALE)), image.width, image.height))
        kernel = list(FILTERS)[rng.choice(len(FILTERS), p=list(FILTERS.values()))]
        small, large = shrink(image, kernel, int(rng.integers(70, 96)) if rng.random() < JPEG_SHARE else None)
        return to_plane(small), to_plane(large)

    def batch(self) -> tuple[Tensor, Tensor]:
        rng = self.rng
        smalls: list[Plane] = []
        larges: list[Plane] = []
        for index in rng.choice(len(self.pairs), BATCH, p=self.shares):
            small, large = self.pairs[index]
            y, x = (int(rng.integers(extent - PATCH + 1)) for extent in small.shape)
            turns, mirror, invert = int(rng.integers(4)), rng.random() < 0.5, rng.random() < 0.3
            for plane, scale, patches in ((small, 1, smalls), (large, SCALE, larges)):
                patch = np.rot90(plane[y * scale : (y + PATCH) * scale, x * scale : (x + PATCH) * scale], turns)
                patch = patch.T if mirror else patch
                patches.append(1 - patch if invert else patch)
        return torch.from_numpy(np.stack(smalls)[:, None]), torch.from_numpy(np.stack(larges)[:, None])


def bicubic_filters() -> Tensor:
    """Catmull-Rom enlargement as SCALE x SCALE filters, one for each sub-pixel position."""
    positions = (np.arange(SCALE) + 0.5) / SCALE - 0.5
    d = np.abs(np.arange(-EDGE, EDGE + 1)[None] - positions[:, None])
    taps = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, ((-0.5 * d + 2.5) * d - 4) * d + 2, 0))
    filters = np.einsum("ay,bx->abyx", taps, taps).reshape(SCALE * SCALE, 1, 2 * EDGE + 1, 2 * EDGE + 1)
    return torch.from_numpy(filters.astype(np.float32))


class Upscaler(nn.Module):
    """Bicubic plus a learned correction.

    There are no biases and the first filters sum to zero, so the correction ignores brightness, grows in proportion
    to contrast, and is zero on flat areas. That is what lets so few photos generalise.
    """

    def __init__(self) -> None:
        super().__init__()
        self.bicubic = bicubic_filters()
        self.first = nn.Parameter(torch.randn(WIDTH, 1, 2 * EDGE + 1, 2 * EDGE + 1) * 0.2)
        # Matrices, because Muon optimises nothing else. Each starts near the identity so that the stack trains fast.
        identity = nn.init.dirac_(torch.empty(WIDTH, WIDTH, 3, 3)).flatten(1)
        self.hidden = nn.ParameterList(0.7 * identity + 0.04 * torch.randn_like(identity) for _ in range(HIDDEN_LAYERS))
        self.last = nn.Parameter(torch.zeros(SCALE * SCALE, WIDTH, 3, 3))

    def filters(self) -> list[Tensor]:
        first = self.first - self.first.mean(dim=(2, 3), keepdim=True)
        return [first, *(matrix.view(WIDTH, WIDTH, 3, 3) for matrix in self.hidden), 0.1 * self.last]

    def forward(self, small: Tensor, bfloat16: bool) -> Tensor:
        padded = functional.pad(small, [EDGE] * 4, mode="replicate")
        first, *others = self.filters()
        features = functional.conv2d(padded, first).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=bfloat16):
            for weights in others:
                features = functional.conv2d(features.relu(), weights, padding=1)
        return functional.pixel_shuffle(features.float() + functional.conv2d(padded, self.bicubic), SCALE)


def train(steps: int, bfloat16: bool) -> Upscaler:
    torch.manual_seed(0)
    patches = Patches(np.random.default_rng(0))
    model = Upscaler()
    optimisers = [
        torch.optim.Muon(model.hidden, lr=0.012, weight_decay=0.02),
        torch.optim.Adam([model.first, model.last], lr=0.003, betas=(0.9, 0.99)),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 100, 1 - step / steps))
        for optimiser in optimisers
    ]
    start, total = time.process_time(), 0.0
    for step in range(1, steps + 1):
        small, large = patches.batch()
        # The root of each patch's own error keeps the busiest patches from drowning the rest.
        loss = ((model(small, bfloat16) - large).square().mean(dim=(1, 2, 3)) + 1e-5).sqrt().mean()
        model.zero_grad()
        loss.backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        total += loss.item()
        if step % 500 == 0:
            print(f"step {step}: loss {total / 500:.5f}, {time.process_time() - start:.0f} s", flush=True)
            total = 0.0
    return model


def to_onnx(model: Upscaler) -> onnx.ModelProto:
    filters = model.filters()
    constants = {f"weights{index}": weights.detach().numpy() for index, weights in enumerate(filters)}
    constants["bicubic_weights"] = model.bicubic.numpy()
    constants["edges"] = np.array([0, 0, EDGE, EDGE] * 2, dtype=np.int64)

    nodes = []

    def add(op: str, inputs: list[str], name: str, **attributes: str | int | list[int]) -> str:
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        nodes.append(node)
        return name

    padded = add("Pad", ["luma", "edges"], "padded", mode="edge")
    features = add("Conv", [padded, "weights0"], "conv0")
    for index in range(1, len(filters)):
        activated = add("Relu", [features], f"relu{index - 1}")
        features = add("Conv", [activated, f"weights{index}"], f"conv{index}", pads=[1] * 4)
    subpixels = add("Add", [features, add("Conv", [padded, "bicubic_weights"], "bicubic")], "subpixels")
    add("DepthToSpace", [subpixels], "upscaled", blocksize=SCALE, mode="CRD")

    graph = helper.make_graph(
        nodes,
        "upscale3x",
        [helper.make_tensor_value_info("luma", TensorProto.FLOAT, ["batch", 1, "height", "width"])],
        [helper.make_tensor_value_info("upscaled", TensorProto.FLOAT, ["batch", 1, "large_height", "large_width"])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    result = helper.make_model(graph, producer_name="tindra", ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    onnx.checker.check_model(result, full_check=True)
    return result


def psnr(estimate: Plane, truth: Plane) -> float:
    """Of 8-bit pixels over the whole picture, which is what a user gets."""
    error = np.round(np.clip(estimate, 0, 1) * 255) / 255 - truth
    return float(-10 * np.log10(np.mean(error**2)))


def score(path: Path) -> None:
    """Prints, as a Markdown table, the gain over bicubic on the held-out photos under each degradation."""
    session = onnxruntime.InferenceSession(path)
    degradations = {kernel.name.lower(): (kernel, None) for kernel in FILTERS} | {"JPEG 80": (Resampling.BICUBIC, 80)}
    print("| Photo | Bicubic, dB | Model, dB | " + " | ".join(f"Gain, {name}" for name in degradations) + " |")
    print("|---" + "|--:" * (2 + len(degradations)) + "|")
    rows = {}
    for name in HELD_OUT_PHOTOS:
        scores = []
        for kernel, quality in degradations.values():
            small, large = shrink(load_luma(name), kernel, quality)
            bicubic = to_plane(small.resize(large.size, Resampling.BICUBIC))
            upscaled = session.run(None, {"luma": to_plane(small)[None, None]})[0][0, 0]
            scores.append((psnr(bicubic, to_plane(large)), psnr(upscaled, to_plane(large))))
        rows[name] = [*scores[0], *(ours - theirs for theirs, ours in scores)]
    rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
    for name, row in rows.items():
        print(f"| {name} | {row[0]:.2f} | {row[1]:.2f} | " + " | ".join(f"{gain:+.2f}" for gain in row[2:]) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("upscale3x.onnx"))
    parser.add_argument("--steps", type=int, default=16000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--bfloat16", action="store_true", help="faster on a CPU with bfloat16 instructions")
    parser.add_argument("--score-only", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if not args.score_only:
        onnx.save(to_onnx(train(args.steps, args.bfloat16)), args.output)
    score(args.output)


if __name__ == "__main__":
    main()
