"""Enlarges every picture in a folder three times, on a Ray cluster: the one at RAY_ADDRESS, or a new local one.

usage: python examples/upscale_on_ray.py PICTURES OUTPUT      (on a cluster, both are folders that all nodes share)
"""

import os
import sys
from pathlib import Path

import numpy as np
import ray
from PIL import Image

from tindra.ray import Batch, Predictor

MODEL = Path(__file__).parents[1] / "models/upscale/upscale3x.onnx"


class Upscaler(Predictor):
    def __init__(self, model: bytes, folder: Path) -> None:
        super().__init__(model)
        self.folder, self.columns = folder, ["saved"]

    def predict(self, batch: Batch) -> dict[str, list[str]]:
        return {"saved": [self.upscale(Path(path)) for path in batch["path"]]}

    def upscale(self, path: Path) -> str:
        picture = Image.open(path).convert("RGB").convert("YCbCr")
        luma = np.asarray(picture, np.float32)[None, None, ..., 0] / 255
        (large,) = self.session.run(None, {self.session.get_inputs()[0].name: luma})
        sharp = Image.fromarray((255 * large[0, 0]).round().clip(0, 255).astype(np.uint8))
        _, blue, red = picture.resize(sharp.size, Image.Resampling.BICUBIC).split()
        # Ray repeats the work of a worker that dies, so a file must appear whole or not at all.
        target, partial = self.folder / f"{path.name}.png", self.folder / f".{path.name}.partial"
        Image.merge("YCbCr", (sharp, blue, red)).convert("RGB").save(partial, "PNG")
        os.replace(partial, target)
        return str(target)


def main(pictures: Path, folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    ray.init(ignore_reinit_error=True)
    items = ray.data.from_items([{"path": str(path)} for path in sorted(pictures.iterdir()) if path.is_file()])
    results = items.map_batches(
        Upscaler,
        fn_constructor_args=[MODEL.read_bytes(), folder],
        batch_size=1,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=int(ray.cluster_resources()["CPU"])),
    ).take_all()
    failed = [row for row in results if row["error"]]
    for row in failed:
        print(f"{row['path']}: {row['error']}", file=sys.stderr)
    print(f"Enlarged {len(results) - len(failed)} of {len(results)} pictures into {folder}")
    return 1 if failed else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
