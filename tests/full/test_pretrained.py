"""Models that other people trained agree with onnxruntime on real input, and their answers make sense."""

from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image
from tokenizers import Tokenizer

import tindra
from catalog import TOLERANCE, relative_error

PHOTO = Path(__file__).parents[2] / "examples" / "astronaut.png"
SENTENCES = [
    "A man is playing a guitar on the stage.",
    "The musician performs a song for the crowd.",
    "Interest rates rose by a quarter of a point on Tuesday, the central bank said in a statement.",
    "Café?",
]


def run_checked(model, inputs):
    """Tindra's first output, once all of them have been compared with onnxruntime's."""
    outputs = tindra.InferenceSession(model).run(None, inputs)
    expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    for got, wanted in zip(outputs, expected, strict=True):
        assert relative_error(got, wanted) <= TOLERANCE
    return outputs[0]


def test_timm_resnet18_classifies_a_photo_as_pytorch_does(download, tmp_path):
    weights = download("timm/resnet18.a1_in1k", "model.safetensors")
    net = timm.create_model("resnet18.a1_in1k", checkpoint_path=weights).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    photo = prepare(Image.open(PHOTO))
    batch = torch.stack([photo, photo.flip(-1)])
    model = tmp_path / "model.onnx"
    axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(
        net, (batch,), model, input_names=["image"], output_names=["logits"], dynamic_axes=axes, dynamo=False
    )

    logits = run_checked(model, {"image": batch.numpy()})

    with torch.no_grad():
        assert logits.argsort()[:, -5:].tolist() == net(batch).argsort()[:, -5:].tolist()


def test_minilm_embeds_related_sentences_close_together(download):
    model = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(str(download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(SENTENCES)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(e, field) for e in encodings], np.int64) for name, field in fields.items()}

    states = run_checked(model, inputs)

    embeddings = (states * inputs["attention_mask"][..., None]).sum(1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    related, *unrelated = embeddings[1:] @ embeddings[0]
    assert related > max(unrelated) + 0.2
