"""Pretrained float32 models, with real photos or text, for quantizing.py. Each is exported on first need."""

import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

from catalog import Array, default_folder, shipped_folder

SAMPLES = 64
TOKENS = 128
RESNET = "timm/resnet50.a1_in1k"
MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"

# Those that scikit-image ships. The fresh ones are other photos, not other crops.
GIVEN_PHOTOS = ("astronaut.png", "coffee.png", "motorcycle_left.png", "ihc.png", "grass.png", "brick.png", "moon.png")
FRESH_PHOTOS = ("chelsea.png", "rocket.jpg", "camera.png", "retina.jpg", "gravel.png", "coins.png")

Stack = dict[str, Array]
"""Samples along the first axis, by input name."""


def crops(names: tuple[str, ...]) -> Stack:
    """Random squares of each photo in turn, prepared as ImageNet's classifiers expect."""
    package, random = importlib.metadata.distribution("scikit-image"), np.random.default_rng(0)
    photos = [Image.open(str(package.locate_file(f"skimage/data/{name}"))).convert("RGB") for name in names]
    images = []
    for index in range(SAMPLES):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(length - side + 1)) for length in photo.size)
        images.append(np.asarray(photo.resize((224, 224), box=(left, top, left + side, top + side))))
    normalised = (np.stack(images) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), np.float32)}


def passages(tokenizer_file: str | Path, fresh: bool, ends: tuple[int, ...] = ()) -> Array:
    """Passages of Python's language reference. Its topics go in turn to the given and to the fresh ones."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    # Topics share paragraphs, and each counts only where it first appears.
    seen: dict[str, int] = {}
    for index, name in enumerate(sorted(topics)):
        for paragraph in topics[name].split("\n\n"):
            seen.setdefault(" ".join(paragraph.split()), index)
    text = "\n".join(paragraph for paragraph, index in seen.items() if index % 2 == fresh and len(paragraph) > 100)
    ids, length = tokenizer.encode(text, add_special_tokens=False).ids, TOKENS - len(ends)
    starts = np.random.default_rng(0).permutation(len(ids) // length)[:SAMPLES] * length
    assert len(starts) == SAMPLES, "the text is too short"
    return np.array([[*ends[:1], *ids[start : start + length], *ends[1:]] for start in starts], np.int64)


def bert_inputs(repo: str, fresh: bool, with_types: bool) -> Stack:
    ids = passages(hf_hub_download(repo, "tokenizer.json"), fresh, ends=(101, 102))  # [CLS] and [SEP]
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return inputs | {"token_type_ids": np.zeros_like(ids)} if with_types else inputs


def exported(name: str, make: Callable[[], Any], example: Stack, output: str, axes: dict[int, str]) -> Path:
    path = default_folder() / "pretrained" / f"{name}.onnx"
    if not path.exists():
        import torch

        path.parent.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(
            make().eval(),
            tuple(torch.tensor(stack[:2]) for stack in example.values()),
            path.with_suffix(".partial"),
            input_names=list(example),
            output_names=[output],
            dynamic_axes=dict.fromkeys([*example, output], axes),
            opset_version=17,
            dynamo=False,
        )
        os.replace(path.with_suffix(".partial"), path)
    return path


def resnet50() -> tuple[Path, Stack, Stack]:
    def make() -> Any:
        import timm

        return timm.create_model("resnet50.a1_in1k", checkpoint_path=hf_hub_download(RESNET, "model.safetensors"))

    given = crops(GIVEN_PHOTOS)
    return exported("resnet50", make, given, "logits", {0: "batch"}), given, crops(FRESH_PHOTOS)


def minilm() -> tuple[Path, Stack, Stack]:
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return model, bert_inputs(MINILM, False, True), bert_inputs(MINILM, True, True)


def distilbert() -> tuple[Path, Stack, Stack]:
    def make() -> Any:
        import transformers

        from real_models import Wrapped

        net = transformers.AutoModel.from_pretrained(DISTILBERT, attn_implementation="eager")
        return Wrapped(net, lambda net, ids, mask: [net(ids, mask).last_hidden_state])

    given = bert_inputs(DISTILBERT, False, False)
    model = exported("distilbert", make, given, "last_hidden_state", {0: "batch", 1: "tokens"})
    return model, given, bert_inputs(DISTILBERT, True, False)


def decoder(name: str) -> tuple[Path, Stack, Stack]:
    """One that shipped.py has written."""
    folder = shipped_folder() / name
    given, fresh = ({"input_ids": passages(folder / "tokenizer.json", fresh)} for fresh in (False, True))
    return folder / "model.onnx", given, fresh
