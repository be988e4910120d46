"""Models that people really have, each exported or downloaded on first need, with real input.

A builder writes into the folder that it is given, and returns the model's file, its inputs and, for an export, what
PyTorch computes.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image

from catalog import Array

PHOTO = Path(__file__).parents[1] / "examples/astronaut.png"
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Interest rates rose by a quarter of a point on Tuesday, the central bank said in a statement to the press.",
    "A man is playing a guitar on the stage.",
]


@dataclass
class Built:
    model: Path
    inputs: dict[str, Array]
    expected: Sequence[Array] = ()


class Wrapped(torch.nn.Module):
    """A module called in the way that `call` says, with a flat tuple of tensors in and out."""

    def __init__(self, net: Any, call: Callable[..., Sequence[Any]]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.call(self.net, *inputs))


def export(
    folder: Path,
    net: Any,
    call: Callable[..., Sequence[Any]],
    inputs: dict[str, Any],
    dynamo: bool = False,
    **options: Any,
) -> Built:
    wrapped, path, arguments = Wrapped(net, call).eval(), folder / "model.onnx", tuple(inputs.values())
    with torch.no_grad():
        expected = [output.numpy() for output in wrapped(*arguments)]
        torch.onnx.export(wrapped, arguments, path, input_names=list(inputs), dynamo=dynamo, verbose=False, **options)
    return Built(path, {name: value.numpy() for name, value in inputs.items()}, expected)


def photo(height: int, width: int) -> Any:
    pixels = np.asarray(Image.open(PHOTO).convert("RGB").resize((width, height)), np.float32)
    return torch.tensor(pixels.transpose(2, 0, 1)[None] / 255).contiguous()


def untrained(name: str, image: Any, **options: Any) -> Any:
    """torchvision's weights are not on the hub. Batch norms fitted to the photo keep the random ones' signal alive."""
    torch.manual_seed(0)
    net = torchvision.models.get_model(name, weights=None, **options).eval()
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1
    with torch.no_grad():
        net(torch.cat([image, image.flip(-1), 1 - image, image.flip(-2)]))
    return net.eval()


def classifier(name: str, dynamo: bool, folder: Path) -> Built:
    image = photo(224, 224)
    return export(folder, untrained(name, image), lambda net, x: [net(x)], {"image": image}, dynamo)


def segmenter(dynamo: bool, folder: Path) -> Built:
    image = photo(203, 251)
    net = untrained("deeplabv3_mobilenet_v3_large", image, weights_backbone=None)
    return export(folder, net, lambda net, x: [net(x)["out"]], {"image": image}, dynamo)


def detector(dynamo: bool, folder: Path) -> Built:
    """With its proposals, RoiAlign and non-maximum suppression. The dynamo exporter can trace only a one-stage
    detector, and only up to its boxes' offsets and scores."""
    image = photo(320, 320)
    if dynamo:
        net = untrained("ssdlite320_mobilenet_v3_large", image, weights_backbone=None)
        return export(
            folder, net, lambda net, x: net.head([*net.backbone(x).values()]).values(), {"image": image}, True
        )
    settings = {"num_classes": 3, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5, "rpn_score_thresh": 0}
    net = untrained("fasterrcnn_mobilenet_v3_large_320_fpn", image, weights_backbone=None, **settings)
    return export(folder, net, lambda net, x: net([x[0]])[0].values(), {"image": image})


def tokens(repo: str) -> dict[str, Any]:
    encoded = transformers.AutoTokenizer.from_pretrained(repo)(SENTENCES, padding=True, return_tensors="pt")
    return {name: encoded[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def bert(folder: Path) -> Built:
    repo = "google-bert/bert-base-uncased"
    inputs = tokens(repo)
    net = transformers.AutoModel.from_pretrained(repo, attn_implementation="eager")
    axes = {name: {0: "batch", 1: "tokens"} for name in inputs}
    return export(folder, net, lambda net, *x: net(*x).values(), inputs, dynamic_axes=axes)


def gpt2(folder: Path) -> Built:
    """One token, with the cache of those before it: "past.0" and so on come back as the outputs after the logits."""
    repo = "openai-community/gpt2"
    net = transformers.AutoModelForCausalLM.from_pretrained(repo, attn_implementation="eager")
    ids = transformers.AutoTokenizer.from_pretrained(repo)(SENTENCES[0], return_tensors="pt")["input_ids"]

    def flat(cache: Any) -> list[Any]:
        return [part for layer in cache.layers for part in (layer.keys, layer.values)]

    def step(net: Any, token: Any, position: Any, *past: Any) -> list[Any]:
        cache = transformers.DynamicCache()
        for index in range(len(past) // 2):
            cache.update(past[2 * index], past[2 * index + 1], index)
        sees_all = torch.zeros(1, 1, 1, past[0].shape[2] + 1)
        result = net(token, past_key_values=cache, position_ids=position, attention_mask=sees_all)
        return [result.logits, *flat(result.past_key_values)]

    with torch.no_grad():
        past = {f"past.{i}": part.contiguous() for i, part in enumerate(flat(net(ids[:, :-1]).past_key_values))}
    inputs = {"token": ids[:, -1:].contiguous(), "position": torch.tensor([[ids.shape[1] - 1]]), **past}
    return export(folder, net, step, inputs, dynamic_axes={name: {2: "past"} for name in past})


def whisper(folder: Path) -> Built:
    """The encoder on a rising tone, and the decoder on the start of a transcript."""
    repo = "openai/whisper-tiny"
    net = transformers.WhisperForConditionalGeneration.from_pretrained(repo, attn_implementation="eager")
    sound = np.sin(np.linspace(0, 100, 48000) ** 2)
    features = transformers.AutoFeatureExtractor.from_pretrained(repo)(sound, sampling_rate=16000, return_tensors="pt")
    inputs = {"features": features["input_features"], "tokens": torch.tensor([[50258, 50259, 50359, 50363]])}

    def logits(net: Any, sound: Any, ids: Any) -> list[Any]:
        return [net(sound, decoder_input_ids=ids, decoder_attention_mask=torch.ones_like(ids), use_cache=False).logits]

    return export(folder, net, logits, inputs)


def detr(folder: Path) -> Built:
    net = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", attn_implementation="eager")
    image = (photo(352, 416) - 0.45) / 0.225
    return export(folder, net, lambda net, x: net(x).to_tuple()[:2], {"image": image})


def minilm(form: str, folder: Path) -> Built:
    model = Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx" if form == "int8" else "onnx/model.onnx"))
    if form == "float16":
        onnx.save(convert_float_to_float16(onnx.load(model), keep_io_types=True), model := folder / "model.onnx")
    return Built(model, {name: value.numpy() for name, value in tokens(MINILM).items()})


def quantized_resnet(form: str, folder: Path) -> Built:
    """The pretrained ResNet-50, calibrated on the photo by onnxruntime's quantiser."""
    net = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    plain = export(folder, net, lambda net, x: [net(x).logits], {"image": (photo(224, 224) - 0.45) / 0.225})
    samples = iter([plain.inputs])
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
    # Seven-bit weights, since onnxruntime's own products saturate on AVX2 with eight.
    settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    target = folder / "quantized.onnx"
    quantization.quantize_static(plain.model, target, reader, quantization.QuantFormat[form], **settings)
    plain.model.unlink()
    return Built(target, plain.inputs)


def piper(folder: Path) -> Built:
    """With its noise set to zero."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    numbers = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{voice}.json")).read_text())["phoneme_id_map"]
    phonemes = "ðə kwɪk bɹaʊn fɑks dʒʌmps oʊvɚ ðə leɪzi dɔɡ."  # noqa: RUF001
    ids = np.array([[numbers[sign][0] for sign in "_".join(f"^{phonemes}$")]])
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}
    return Built(Path(hf_hub_download("rhasspy/piper-voices", voice)), inputs)


EXPORTERS = {"torchscript": False, "dynamo": True}
BUILDERS: dict[str, Callable[[Path], Built]] = {
    **{
        f"{name}_{exporter}": partial(classifier, name, dynamo)
        for name in ("resnet34", "efficientnet_b0", "convnext_tiny")
        for exporter, dynamo in EXPORTERS.items()
    },
    **{f"detector_{exporter}": partial(detector, dynamo) for exporter, dynamo in EXPORTERS.items()},
    **{f"segmenter_{exporter}": partial(segmenter, dynamo) for exporter, dynamo in EXPORTERS.items()},
    "bert": bert,
    "gpt2": gpt2,
    "whisper": whisper,
    "detr": detr,
    "minilm_int8": partial(minilm, "int8"),
    "minilm_float16": partial(minilm, "float16"),
    "resnet50_qdq": partial(quantized_resnet, "QDQ"),
    "resnet50_qlinear": partial(quantized_resnet, "QOperator"),
    "piper": piper,
}
