#!/usr/bin/env python3
"""Write models as people download and ship them: decoders, 4-bit, 8-bit, and fused by onnxruntime's tools.

Each becomes DIR/NAME/model.onnx. `float` links to the folder of its float32 original. `inputs.npz` feeds a model that
is not a decoder, and `encoded.npz` has what the decoder of an encoder-decoder takes from its encoder.

optimum needs transformers 4 and onnxruntime-genai's builder needs transformers 5, so --genai-python names a second
Python. `make bench-shipped` sets up both.
"""

import argparse
import logging
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import large_decoder
from catalog import QUANTISED_NETWORKS, SHIPPED, default_folder, read_tensors

# PyTorch, optimum and the quantisers take many seconds to import, so each is imported by the function that needs it.

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GENERATION = "text-generation-with-past"

Checkpoint = Callable[[], AbstractContextManager[str]]
"""Gives a folder in the layout of transformers."""


@dataclass(frozen=True)
class Recipe:
    write: Callable[[Path], object]
    original: str | None = None
    """The float32 model that it stands for, which is written first."""


def download(repo: str, weights: bool = True) -> str:
    from huggingface_hub import snapshot_download

    return str(snapshot_download(repo, allow_patterns=["*.json", "*.txt", "*.model"] + ["model.safetensors"] * weights))


def pretrained(repo: str) -> Checkpoint:
    return lambda: nullcontext(download(repo))


def seeded(model_type: str, **settings: object) -> Checkpoint:
    """A small model of another architecture. The exporters insist on a tokenizer, so it borrows SmolLM2's."""

    @contextmanager
    def checkpoint() -> Iterator[str]:
        import torch
        import transformers

        sizes = {"vocab_size": 16000, "hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 8}
        tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "max_position_embeddings": 4096}
        config = transformers.AutoConfig.for_model(model_type, **sizes, **tokens, **settings)
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
            transformers.AutoTokenizer.from_pretrained(download(SMOLLM, weights=False)).save_pretrained(folder)
            yield folder

    return checkpoint


def write_sentences(folder: Path) -> None:
    ids = np.random.default_rng(0).integers(1000, 9000, (4, 128))
    mask = np.arange(128) < 128 - 9 * np.arange(4)[:, None]
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    names = [port.name for port in onnx.load(folder / "model.onnx").graph.input]
    inputs: dict[str, Any] = {name: feed[name].astype(np.int64) for name in names}
    np.savez(folder / "inputs.npz", **inputs)


def write_encoded(folder: Path) -> None:
    """The merged decoder is the model that is timed. The encoder runs once, here, on seeded text or sound."""
    import onnxruntime

    (folder / "model.onnx").symlink_to("decoder_model_merged.onnx")
    encoder, random = onnxruntime.InferenceSession(folder / "encoder_model.onnx"), np.random.default_rng(0)
    if encoder.get_inputs()[0].name == "input_features":
        states = encoder.run(None, {"input_features": random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)})[0]
        np.savez(folder / "encoded.npz", encoder_hidden_states=states)
    else:
        ids = random.integers(200, 2000, (1, 64))
        states = encoder.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0]
        np.savez(folder / "encoded.npz", encoder_hidden_states=states, encoder_attention_mask=np.ones_like(ids))


def exported(checkpoint: Checkpoint, task: str, finish: Callable[[Path], None] | None = None) -> Recipe:
    def write(folder: Path) -> None:
        from optimum.exporters.onnx import main_export

        with checkpoint() as source:
            main_export(source, folder, task=task, library_name="transformers", do_validation=False)
        if finish:
            finish(folder)

    return Recipe(write)


def genai(python: str, checkpoint: Checkpoint, precision: str, original: str | None = None) -> Recipe:
    # PyTorch comes first, so that the builder finds the environment's libstdc++ and not the system's older one.
    start = "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
    # The builder offers float16 only for a GPU's provider, but the file that it writes runs anywhere.
    provider = "cuda" if precision == "fp16" else "cpu"

    def write(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as cache, checkpoint() as source:
            command = [python, "-c", start, "-e", provider, "-c", cache, "-i", source, "-o", str(folder)]
            # A windowed cache has a fixed length, and so cannot be fed back through `run` from an empty one.
            command += ["-p", precision, "--extra_options", "hf_token=false", "windowed_kv_cache=false"]
            builder = subprocess.run(command, capture_output=True, text=True, check=False)
        if builder.returncode != 0:
            sys.exit(f"{builder.stderr}\nonnxruntime-genai's builder failed with status {builder.returncode}")

    return Recipe(write, original)


def derived(original: str, convert: Callable[[Path, Path], object]) -> Recipe:
    def write(folder: Path) -> None:
        source = folder.parent / original
        convert(source, folder)
        if (source / "inputs.npz").exists():
            shutil.copy(source / "inputs.npz", folder)

    return Recipe(write, original)


def block_weights(form: str = "QOperator", **options: object) -> Callable[[Path, Path], None]:
    def convert(source: Path, folder: Path) -> None:
        from onnxruntime.quantization import QuantFormat
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(onnx.load(source / "model.onnx"), quant_format=QuantFormat[form], **options)
        quantizer.process()
        quantizer.model.save_model_to_file(str(folder / "model.onnx"), False)

    return convert


def halved(source: Path, folder: Path) -> None:
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source / "model.onnx"))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=["logits"])
    model.save_model_to_file(str(folder / "model.onnx"))


def dynamic_int8(source: Path, folder: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # ONNX's inference gives no types after onnxruntime's own operators.
    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(source / "model.onnx", folder / "model.onnx", weight_type=QuantType.QInt8, extra_options=floats)


def optimum_int8(source: Path, folder: Path) -> None:
    from optimum.onnxruntime import AutoQuantizationConfig, ORTQuantizer

    ORTQuantizer.from_pretrained(source).quantize(
        AutoQuantizationConfig.avx2(is_static=False), folder, file_suffix=None
    )


def optimum_level(level: int, fp16: bool = False) -> Callable[[Path, Path], None]:
    """O4 is O3 in float16. optimum offers it only for a GPU, so `fp16` asks for the same by hand."""

    def convert(source: Path, folder: Path) -> None:
        from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer

        config = AutoOptimizationConfig.with_optimization_level(f"O{level}")
        config.fp16 = fp16
        ORTOptimizer.from_pretrained(source, file_names=["model.onnx"]).optimize(config, folder, file_suffix=None)

    return convert


def saved_by_session(source: Path, folder: Path) -> None:
    """At the highest level that is not for one kind of processor."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "model.onnx")
    onnxruntime.InferenceSession(source / "model.onnx", options)


def in_turn(first: Callable[[Path, Path], None], second: Callable[[Path, Path], None]) -> Callable[[Path, Path], None]:
    def convert(source: Path, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as between:
            first(source, Path(between))
            second(Path(between), folder)

    return convert


def kokoro(name: str) -> Recipe:
    """Two seconds of speech. The voices are separate files, so the style is made up."""

    def write(folder: Path) -> None:
        published("onnx-community/Kokoro-82M-v1.0-ONNX", name)(folder, folder)
        phonemes = [
            0,
            50,
            83,
            54,
            156,
            57,
            135,
            16,
            65,
            156,
            87,
            158,
            54,
            46,
            16,
            81,
            102,
            61,
            16,
            102,
            68,
            16,
            70,
            4,
            0,
        ]
        style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
        np.savez(folder / "inputs.npz", input_ids=np.array([phonemes]), style=style, speed=np.ones(1, np.float32))

    return Recipe(write)


def published(repo: str, name: str) -> Callable[[Path, Path], None]:
    def convert(_source: Path, folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(repo, name), folder / "model.onnx")

    return convert


def static_int8(source: Path, form: str = "QDQ", activations: str = "QUInt8") -> Recipe:
    """Seven-bit weights, since onnxruntime's own products saturate on AVX2 with eight."""

    def write(folder: Path) -> None:
        from onnxruntime import quantization

        if not (source / "model.onnx").exists():
            sys.exit(f"{source} is missing; `make bench-shipped` writes it")
        inputs: dict[str, Any] = read_tensors(source / "test_data_set_0", "input")
        samples = iter([inputs])
        reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
        model, path = onnx.load(source / "model.onnx"), folder / "model.onnx"
        onnx.save(onnx.version_converter.convert_version(model, max(13, model.opset_import[0].version)), path)
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        types = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
        quantization.quantize_static(path, path, reader, per_channel=True, reduce_range=True, **types)
        np.savez(folder / "inputs.npz", **inputs)
        (folder / "float").symlink_to(source.resolve())

    return Recipe(write)


def all_recipes(python: str, workloads: Path) -> dict[str, Recipe]:
    smollm = pretrained(SMOLLM)
    # Qwen 3 normalises each head's queries and keys. Gemma 2 has a sliding window, and caps its scores and logits.
    qwen = seeded("qwen3", num_attention_heads=8, num_key_value_heads=2, head_dim=128)
    gemma = seeded("gemma2", num_attention_heads=4, num_key_value_heads=2, head_dim=256, sliding_window=96)
    four_bits = block_weights(block_size=32, is_symmetric=True)
    return {
        "smollm2": exported(smollm, GENERATION),
        "smollm2_q4": derived("smollm2", four_bits),
        "smollm2_int8": derived("smollm2", dynamic_int8),
        "smollm2_genai": genai(python, smollm, "fp32"),
        "smollm2_genai_q4": genai(python, smollm, "int4", "smollm2_genai"),
        "smollm2_fp16": derived("smollm2", halved),
        "smollm2_genai_fp16": genai(python, smollm, "fp16", "smollm2_genai"),
        "smollm2_q4_block128": derived("smollm2", block_weights(block_size=128, is_symmetric=False)),
        "smollm2_q8": derived("smollm2", block_weights(bits=8, block_size=32, is_symmetric=True)),
        "smollm2_q4_qdq": derived("smollm2", block_weights("QDQ", block_size=32, is_symmetric=True)),
        "distilgpt2": exported(pretrained("distilbert/distilgpt2"), GENERATION),
        "qwen3": exported(qwen, GENERATION),
        "qwen3_genai_q4": genai(python, qwen, "int4", "qwen3"),
        "gemma2": exported(gemma, GENERATION),
        "gemma2_genai_q4": genai(python, gemma, "int4", "gemma2"),
        "whisper_tiny": exported(
            pretrained("openai/whisper-tiny"), "automatic-speech-recognition-with-past", write_encoded
        ),
        "t5_small": exported(pretrained("google-t5/t5-small"), "text2text-generation-with-past", write_encoded),
        "large_q4": Recipe(large_decoder.write),
        "minilm": exported(pretrained(MINILM), "feature-extraction", write_sentences),
        "minilm_o3": derived("minilm", optimum_level(3)),
        "minilm_o4": derived("minilm", optimum_level(3, fp16=True)),
        "minilm_o3_int8": derived("minilm", in_turn(optimum_level(3), dynamic_int8)),
        "minilm_saved_int8": derived("minilm", in_turn(dynamic_int8, saved_by_session)),
        "distilbert": exported(pretrained("distilbert/distilbert-base-uncased"), "feature-extraction", write_sentences),
        "distilbert_o2": derived("distilbert", optimum_level(2)),
        "kokoro": kokoro("onnx/model.onnx"),
        "kokoro_int8": kokoro("onnx/model_quantized.onnx"),
        "minilm_int8": derived("minilm", published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")),
        "minilm_int8_avx2": derived("minilm", optimum_int8),
        **{f"{name}_qdq": static_int8(workloads / name) for name in QUANTISED_NETWORKS},
        "resnet50_signed": static_int8(workloads / "resnet50", activations="QInt8"),
        "mobilenet_v2_signed": static_int8(workloads / "mobilenet_v2", activations="QInt8"),
        "resnet50_qlinear": static_int8(workloads / "resnet50", "QOperator"),
        "mobilenet_v2_qlinear": static_int8(workloads / "mobilenet_v2", "QOperator"),
    }


def write_model(root: Path, name: str, recipes: dict[str, Recipe]) -> None:
    """A model appears whole or not at all, so that an interrupted run is never mistaken for a finished one."""
    recipe = recipes[name]
    if recipe.original and not (root / recipe.original).exists():
        write_model(root, recipe.original, recipes)
    scratch = root / f".{name}"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    recipe.write(scratch)
    if recipe.original:
        (scratch / "float").symlink_to(f"../{recipe.original}")
    shutil.rmtree(root / name, ignore_errors=True)
    scratch.rename(root / name)
    print("wrote", name, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(SHIPPED)}")
    parser.add_argument("--missing", action="store_true", help="keep the models that DIR already has")
    parser.add_argument("--genai-python", default=sys.executable, help="a Python that has onnxruntime-genai")
    parser.add_argument("--workloads", type=Path, default=default_folder(), help="where make.py wrote them")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in SHIPPED]:
        parser.error(f"no model is named {unknown[0]}; choose from {', '.join(SHIPPED)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    recipes = all_recipes(args.genai_python, args.workloads)
    for name in args.names or SHIPPED:
        if not (args.missing and (args.folder / name).exists()):
            write_model(args.folder, name, recipes)


if __name__ == "__main__":
    main()
