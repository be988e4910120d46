"""optimum's optimiser and quantiser are onnxruntime's own Python code, which goes on working while it is installed."""

import tempfile

import onnx
from optimum import onnxruntime as optimum
from samples import TEXTS
from transformers import AutoTokenizer


def answers(folder):
    inputs = AutoTokenizer.from_pretrained(folder / "minilm")(TEXTS, padding=True, return_tensors="pt")
    model = optimum.ORTModelForFeatureExtraction.from_pretrained(
        folder / "minilm", subfolder="onnx", file_name="model.onnx"
    )
    tools = {
        "optimised": lambda out: optimum.ORTOptimizer.from_pretrained(model).optimize(
            optimum.AutoOptimizationConfig.O2(), out, file_suffix=None
        ),
        "quantised": lambda out: optimum.ORTQuantizer.from_pretrained(model).quantize(
            optimum.AutoQuantizationConfig.avx2(is_static=False, reduce_range=True), out, file_suffix=None
        ),
    }
    results = {}
    for name, write in tools.items():
        with tempfile.TemporaryDirectory(dir=folder) as out:
            write(out)
            results[name] = optimum.ORTModelForFeatureExtraction.from_pretrained(out)(**inputs).last_hidden_state
            print(name, __import__("collections").Counter(n.op_type for n in onnx.load(f"{out}/model.onnx").graph.node))
    return results
