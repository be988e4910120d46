"""Verifies an MNIST network to 5 decimals, times it, saves it compiled and loads it again.

usage: python examples/mnist.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import tindra

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)

torch.manual_seed(0)
features = nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU()
net = nn.Sequential(*features, nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10), nn.LogSoftmax(1)).eval()
digits = torch.rand(3, 1, 28, 28)

result = tindra.compare(net, digits, decimal=5, export_to=folder / "mnist.onnx", time_limit=0.5)
print(result)

tindra.compile(folder / "mnist.onnx", folder / "mnist.tindra")
(scores,) = tindra.InferenceSession(folder / "mnist.tindra").run(None, {"input": digits.numpy()})
np.testing.assert_almost_equal(scores, net(digits).detach().numpy(), decimal=5)
print("mnist.tindra gives the same answer.")
sys.exit(0 if result else 1)
