"""Cuts ResNet-18's first Conv and BatchNorm out of its export and fuses them, with the error and times that result.

usage: python examples/fuse_conv_bn.py [FOLDER]
"""

import sys
from pathlib import Path

import torch
import torchvision

import tindra

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
whole, stem, fused = (folder / f"{name}.onnx" for name in ("resnet18", "stem", "fused"))

torch.manual_seed(0)
net, photo = torchvision.models.resnet18(), torch.randn(1, 3, 256, 256)
net(photo)  # In training mode this gives the batch norms statistics.
torch.onnx.export(net.eval(), (photo,), whole, dynamo=False, do_constant_folding=False)

print(tindra.extract(whole, stem, outputs="/bn1/BatchNormalization_output_0"))
print(tindra.optimize(stem, fused))
result = tindra.verify(fused, against=stem)
print(result)
print(f"Relative error of fusing: {result.outputs[0].relative_l2:.1e}\n")

# Tindra would fuse the two as it opens them, so that rule is switched off to time the files as they are.
as_written = tindra.SessionOptions()
as_written.disabled_rules = ["affine-into-conv"]
print(tindra.bench(stem, fused, time_limit=1, options=as_written))
sys.exit(0 if result else 1)
