"""Tiny seeded models in the folders and with the files that transformers.js expects, for the npm package's tests.

usage: pipelines.py DIR
"""

import json
import sys
from pathlib import Path

import decoders
import onnx
from decoders import TINY, Net

SPECIAL = ["[PAD]", "[UNK]"]
TOKENIZER = {
    "added_tokens": [{"id": i, "content": token, "special": True} for i, token in enumerate(SPECIAL)],
    "normalizer": None,
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": None,
    "decoder": {"type": "WordPiece", "prefix": "##"},
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "vocab": {SPECIAL[i] if i < len(SPECIAL) else f"w{i}": i for i in range(TINY.vocabulary)},
    },
}
LLAMA = {
    "model_type": "llama",
    "hidden_size": TINY.hidden,
    "num_hidden_layers": TINY.layers,
    "num_attention_heads": TINY.heads,
    "num_key_value_heads": TINY.kv_heads,
}


def encoder():
    net, hidden = Net(TINY), TINY.hidden
    for name in ("input_ids", "attention_mask"):
        net.input(name, onnx.TensorProto.INT64, "batch_size", "sequence_length")
    x = decoders.embed(net, net.Range(0, decoders.size_of(net, "input_ids", 1), 1))
    padding = decoders.as_bias(net, net.Unsqueeze(net.Cast("attention_mask", to=onnx.TensorProto.BOOL), [1, 2]))
    heads = (decoders.split_heads(net, net.linear(part, x, hidden, hidden), TINY.heads) for part in "qkv")
    x = decoders.layer_norm(net, "norm", net.Add(x, decoders.attend(net, *heads, padding)))
    net.output("last_hidden_state", "batch_size", "sequence_length", hidden, value=x)
    return net.model()


def four_bit_decoder():
    """transformers.js sizes the empty cache by its declaration, so the size of a head cannot stay dynamic."""
    model = decoders.STYLES["group_query_q4_float16"]()
    for port in model.graph.input:
        if port.name.startswith("past"):
            port.type.tensor_type.shape.dim[3].dim_value = TINY.head_size
    return model


def write(folder, file, model, config, **saving):
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model, folder / "onnx" / file, **saving)
    contents = {"config": config, "tokenizer": TOKENIZER, "tokenizer_config": {"pad_token": "[PAD]"}}
    if config["model_type"] == "llama":
        contents["generation_config"] = {"pad_token_id": 0}
    for name, content in contents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def main(root):
    write(root / "encoder", "model.onnx", encoder(), {"model_type": "bert"})
    external = {"transformers.js_config": {"use_external_data_format": True}}
    saving = {"save_as_external_data": True, "location": "model.onnx_data"}
    write(root / "llama", "model.onnx", decoders.llama(), LLAMA | external, **saving)
    write(root / "four_bits", "model_q4f16.onnx", four_bit_decoder(), LLAMA)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
