#!/usr/bin/env python3
"""Write vision, speech and text networks outside the 18 workloads, in the layout and the way of make.py.

They come from both of PyTorch's exporters, and several have odd sizes or a batch of three.
"""

from collections.abc import Callable, Mapping

import torch
from torch import nn
from torchvision import models
from torchvision.models import segmentation

import other_networks as nets
from catalog import OTHERS
from make import BATCH, PHOTO, Export, Inputs, images, main

DYNAMO = {"dynamo": True}
STEPS = {"dynamic_axes": {"input": {1: "steps"}}}
SAMPLES = {"dynamic_axes": {"input": {2: "samples"}}}
AREA = {"dynamic_axes": {"input": {0: "batch", 2: "h", 3: "w"}}}
PAST = [f"past_{kind}_{i}" for i in range(nets.Llama.DEPTH) for kind in ("keys", "values")]
GROWING = {"dynamic_axes": {"ids": {1: "tokens"}} | {name: {2: "past"} for name in PAST}}


def convnext() -> nn.Module:
    """By default each block's result is scaled by a millionth, which would hide any error in it."""
    net = models.convnext_tiny()
    for name, parameter in net.named_parameters():
        if name.endswith("layer_scale"):
            nn.init.uniform_(parameter, 0.1, 0.5)
    return net


def llama(tokens: int, past: int, opset: int, options: Mapping[str, object]) -> Export:
    def cases() -> list[Inputs]:
        return [{"ids": torch.randint(8000, (1, tokens))} | {name: torch.randn(1, 3, past, 64) for name in PAST}]

    return Export(nets.Llama, cases, opset, options, ["logits", *(name.replace("past", "present") for name in PAST)])


def tagger(cell: type[nn.RNNBase], bidirectional: bool) -> Callable[[], nn.Module]:
    return lambda: nets.Tagger(cell(80, 256, 2, batch_first=True, bidirectional=bidirectional))


EXPORTS = {
    "efficientnet_b0": Export(models.efficientnet_b0, images(PHOTO), 17),
    "mobilenet_v3": Export(models.mobilenet_v3_large, images((3, 3, 191, 255)), 14, BATCH),
    "regnet_y": Export(models.regnet_y_800mf, images(PHOTO), 13),
    "resnext50": Export(models.resnext50_32x4d, images(PHOTO), 17),
    "convnext_tiny": Export(convnext, images(PHOTO), 20, DYNAMO),
    "swin_t": Export(models.swin_t, images(PHOTO), 17),
    "inception_v3": Export(
        lambda: models.inception_v3(aux_logits=False, init_weights=False), images((1, 3, 299, 299)), 13
    ),
    "lraspp": Export(
        lambda: nets.Segmenter(segmentation.lraspp_mobilenet_v3_large), images((1, 3, 333, 500)), 13, AREA
    ),
    "deeplab": Export(lambda: nets.Segmenter(segmentation.deeplabv3_resnet50), images((1, 3, 257, 321)), 17),
    "r3d_18": Export(models.video.r3d_18, images((1, 3, 8, 112, 112)), 17),
    "unet": Export(nets.UNet, images((1, 3, 184, 248)), 17, AREA),
    "detector": Export(nets.Detector, images((1, 3, 384, 640)), 17),
    "style_transfer": Export(nets.style_transfer, images((1, 3, 225, 301)), 11, AREA),
    "speech_encoder": Export(nets.SpeechEncoder, images((1, 80, 3000)), 18, DYNAMO),
    "wave_encoder": Export(nets.WaveEncoder, images((1, 1, 47011)), 14, SAMPLES),
    "vocoder": Export(nets.Vocoder, images((1, 80, 173)), 13, SAMPLES),
    "bilstm": Export(tagger(nn.LSTM, bidirectional=True), images((1, 200, 80)), 14, STEPS),
    "gru": Export(tagger(nn.GRU, bidirectional=False), images((3, 101, 80)), 14, STEPS),
    "gpt": Export(
        nets.Gpt, lambda: [{"ids": torch.randint(8000, (3, 77))}], 14, {"dynamic_axes": {"ids": {1: "tokens"}}}
    ),
    "llama_prompt": llama(128, 16, 23, DYNAMO),
    "llama_token": llama(1, 255, 17, GROWING),
}

if __name__ == "__main__":
    main(__doc__, OTHERS, EXPORTS)
