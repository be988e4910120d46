"""Seeded networks with the inputs and outputs of insightface's and rembg's."""

import torch
from torch import nn


def stage(inputs, outputs, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.PReLU(outputs))


def describer(size, width):
    """Gives `width` numbers for a square crop of a face."""
    return nn.Sequential(stage(3, 8, 4), stage(8, 8, 4), nn.Flatten(), nn.Linear(8 * (size // 16) ** 2, width))


class Detector(nn.Module):
    """Like SCRFD: scores, then boxes, then five points, each at three strides and for two anchors."""

    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Sequential(stage(3, 8, 2), stage(8, 8, 4)), stage(8, 8, 2), stage(8, 8, 2)])
        self.head = nn.Conv2d(8, 2 * 15, 3, padding=1)

    def forward(self, x):
        levels = []
        for each in self.stages:
            x = each(x)
            scores, box, points = (20 * self.head(x)).permute(2, 3, 0, 1).reshape(-1, 15).split([1, 4, 10], 1)
            levels.append((scores.sigmoid(), box.abs() + 3, points))
        return tuple(level[kind] for kind in range(3) for level in levels)


class Matte(nn.Module):
    """Like U2-Net: a mask, and a second one from a coarser level."""

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = stage(3, 8, 1), nn.Sequential(nn.MaxPool2d(2, ceil_mode=True), stage(8, 1, 1))
        self.head = nn.Conv2d(9, 1, 3, padding=2, dilation=2)

    def forward(self, x):
        fine = self.fine(x)
        coarse = nn.functional.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")
        return self.head(torch.cat([fine, coarse], 1)).sigmoid(), coarse.sigmoid()


def export(make, size, path, axes=None):
    torch.manual_seed(0)
    example = (torch.zeros(1, 3, size, size),)
    torch.onnx.export(
        make().eval(), example, path, input_names=["input"], dynamic_axes={"input": axes or {}}, dynamo=False
    )
