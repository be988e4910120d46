"""Exports a model as it loads it, saves it, and opens that and a file that onnxruntime's optimiser has fused."""

import tempfile

from samples import TEXTS
from sentence_transformers import SentenceTransformer, export_optimized_onnx_model


def open_model(path, **model_kwargs):
    return SentenceTransformer(str(path), backend="onnx", model_kwargs=model_kwargs)


def prepare(folder):
    model = open_model(folder / "minilm", export=True)
    model.save_pretrained(str(folder / "optimised"))
    export_optimized_onnx_model(model, "O3", str(folder / "optimised"))


def answers(folder):
    model = open_model(folder / "minilm", export=True)
    with tempfile.TemporaryDirectory(dir=folder) as saved:
        model.save_pretrained(saved)
        reopened = open_model(saved).encode(TEXTS)
    fused = open_model(folder / "optimised", file_name="onnx/model_O3.onnx")
    return {"exported": model.encode(TEXTS, batch_size=2), "saved": reopened, "fused": fused.encode(TEXTS)}
