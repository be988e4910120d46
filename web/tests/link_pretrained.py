#!/usr/bin/env python3
"""Link MiniLM from the hub and the 4-bit SmolLM2 of bench/shipped.py into folders that transformers.js can open."""

import argparse
from pathlib import Path

from huggingface_hub import hf_hub_download

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shipped", type=Path, metavar="SHIPPED")
    parser.add_argument("folder", type=Path, metavar="DIR")
    args = parser.parse_args()
    minilm = (*SETTINGS, "onnx/model.onnx", "onnx/model_quantized.onnx")
    links = {
        **{f"minilm/{name}": Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in minilm},
        **{f"smollm2/{name}": args.shipped / "smollm2" / name for name in (*SETTINGS, "generation_config.json")},
        "smollm2/onnx/model_q4.onnx": args.shipped / "smollm2_q4" / "model.onnx",
    }
    for name, target in links.items():
        link = args.folder / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target.resolve(strict=True))


if __name__ == "__main__":
    main()
