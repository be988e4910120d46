"""optimum's optimiser and quantiser are onnxruntime's own Python code, which goes on working while it is installed."""

import tempfile

from optimum.onnxruntime import (
    AutoOptimizationConfig,
    AutoQuantizationConfig,
    ORTModelForFeatureExtraction,
    ORTOptimizer,
    ORTQuantizer,
)
from samples import TEXTS
from transformers import AutoTokenizer


def answers(folder):
    inputs = AutoTokenizer.from_pretrained(folder / "minilm")(TEXTS, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(folder / "minilm", subfolder="onnx", file_name="model.onnx")
    seven_bits = AutoQuantizationConfig.avx2(is_static=False, reduce_range=True)
    tools = {
        "optimised": (ORTOptimizer.from_pretrained(model).optimize, AutoOptimizationConfig.O2()),
        "quantised": (ORTQuantizer.from_pretrained(model).quantize, seven_bits),
    }
    results = {}
    for name, (write, config) in tools.items():
        with tempfile.TemporaryDirectory(dir=folder) as written:
            write(config, written, file_suffix=None)
            results[name] = ORTModelForFeatureExtraction.from_pretrained(written)(**inputs).last_hidden_state
    return results
