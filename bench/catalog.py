"""The workloads' names and files, for the scripts and tests that must not need PyTorch to know them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

FROM_PYTORCH = (
    "mnist",
    "conv_bn",
    "resnet18",
    "resnet50",
    "superres",
    "swinir",
    "vgg16",
    "mobilenet_v2",
    "vit_b16",
    "minilm",
)
ZOO = ("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet", "vgg19")
NAMES = (*FROM_PYTORCH, *(f"zoo_{name}" for name in ZOO))

# Networks of other kinds, which show whether the speed carries over. make_others.py writes them.
OTHERS = (
    "efficientnet_b0",
    "mobilenet_v3",
    "regnet_y",
    "resnext50",
    "convnext_tiny",
    "swin_t",
    "inception_v3",
    "lraspp",
    "deeplab",
    "r3d_18",
    "unet",
    "detector",
    "style_transfer",
    "speech_encoder",
    "wave_encoder",
    "vocoder",
    "bilstm",
    "gru",
    "gpt",
    "llama_prompt",
    "llama_token",
)

# The largest relative L2 error that counts as a right answer.
TOLERANCE = 1e-4

# Those that shipped.py quantises with onnxruntime's tool.
QUANTISED_OTHERS = ("efficientnet_b0", "mobilenet_v3", "resnext50", "inception_v3", "unet", "detector")
QUANTISED_NETWORKS = ("resnet18", "resnet50", "mobilenet_v2", *QUANTISED_OTHERS)

# What shipped.py writes: language models, and then others that tools have quantised or fused.
SHIPPED = (
    *("smollm2", "smollm2_q4", "smollm2_int8", "smollm2_genai", "smollm2_genai_q4", "smollm2_fp16"),
    *("smollm2_genai_fp16", "smollm2_q4_block128", "smollm2_q8", "smollm2_q4_qdq", "distilgpt2", "qwen3"),
    *("qwen3_genai_q4", "gemma2", "gemma2_genai_q4", "whisper_tiny", "t5_small", "large_q4"),
    *("minilm", "minilm_o3", "minilm_o4", "minilm_o3_int8", "minilm_saved_int8", "minilm_int8", "minilm_int8_avx2"),
    *("distilbert", "distilbert_o2", "kokoro", "kokoro_int8"),
    *(f"{name}_qdq" for name in QUANTISED_NETWORKS),
    *("resnet50_signed", "mobilenet_v2_signed", "resnet50_qlinear", "mobilenet_v2_qlinear"),
)


def default_folder() -> Path:
    return Path(os.environ.get("TINDRA_WORKLOADS") or Path(__file__).resolve().parents[1] / "build" / "workloads")


def shipped_folder() -> Path:
    return Path(__file__).resolve().parents[1] / "build" / "shipped"


def read_tensors(case: Path, kind: str) -> dict[str, Array]:
    """The "input" or "output" tensors of one test_data_set folder, in order."""
    files = sorted(case.glob(f"{kind}_*.pb"), key=lambda file: int(file.stem.rpartition("_")[2]))
    return {t.name: onnx.numpy_helper.to_array(t) for t in map(onnx.load_tensor, files)}


def relative_error(got: Array, expected: Array) -> float:
    if got.shape != expected.shape or not np.isfinite(got).all():
        return float("inf")
    return float(np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64)))
