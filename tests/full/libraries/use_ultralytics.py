"""Seeded networks, as the trained ones would have to be downloaded from their maker."""

import numpy as np
import torch
from PIL import Image
from samples import PHOTO
from ultralytics import YOLO

SIZE = 256
EXPORTS = {
    "yolo11n": ("detect", {"dynamic": True}),
    "yolo11n-seg": ("segment", {"nms": True}),
    "yolo26n-pose": ("pose", {}),
}


def prepare(folder):
    pixels = torch.tensor(np.asarray(Image.open(PHOTO).convert("RGB").resize((SIZE, SIZE)))).permute(2, 0, 1) / 255
    for name, (_, settings) in EXPORTS.items():
        torch.manual_seed(0)
        model = YOLO(f"{name}.yaml")
        # Untrained, the signal dies out and every box has the same score. The photo's own statistics keep it alive.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.data.fill_(0.5)
        with torch.no_grad():
            model.model.train()(torch.stack([pixels, pixels.flip(2), pixels.flip(1), 1 - pixels]))
        model.export(format="onnx", imgsz=SIZE, max_det=10, conf=1e-6, **settings)


def answers(folder):
    photo, results = Image.open(PHOTO).convert("RGB"), {}
    for name, (task, settings) in EXPORTS.items():
        pictures = [photo.crop((0, 0, 400, 250)), photo.crop((90, 90, 490, 340))] if "dynamic" in settings else [photo]
        found = YOLO(folder / f"{name}.onnx", task).predict(pictures, imgsz=SIZE, conf=1e-6, max_det=10)
        boxes = torch.cat([each.boxes.data for each in found])
        results |= {f"{task} boxes": boxes[:, :4], f"{task} scores": boxes[:, 4], f"{task} classes": boxes[:, 5].long()}
        if task == "segment":
            results["mask areas"] = found[0].masks.data.sum((1, 2)).float()
        if task == "pose":
            results["joints"] = found[0].keypoints.data
    return results
