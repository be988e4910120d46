"""`generate` on padded batches, greedily and with beams, for SmolLM2 and for small seeded models of other kinds."""

import torch
import transformers
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM

TOKENS = {"vocab_size": 200, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
SEEDED = {
    "gpt2": DECODER,
    "qwen3": DECODER | {"num_key_value_heads": 2, "head_dim": 16, "intermediate_size": 128},
    "t5": {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
}


def prepare(folder):
    for name, settings in SEEDED.items():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(name, **TOKENS, **settings, tie_word_embeddings=False)
        maker = transformers.AutoModelForSeq2SeqLM if name == "t5" else transformers.AutoModelForCausalLM
        maker.from_config(config).save_pretrained(folder / name)


def generate(name, model, inputs, length=8):
    results = {}
    for bound in (False, True):
        model.use_io_binding = bound
        for beams in (1, 3):
            settings = {"min_new_tokens": length, "max_new_tokens": length, "num_beams": beams, "do_sample": False}
            made = model.generate(**inputs, **settings, return_dict_in_generate=True, output_logits=True)
            results[f"{name} tokens bound={bound} beams={beams}"] = made.sequences
            results[f"{name} logits bound={bound} beams={beams}"] = torch.stack(made.logits)
    return results


def answers(folder):
    ids = torch.randint(5, 200, (3, 7), generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(7) >= torch.tensor([[0], [2], [6]])).long()
    left, right = ({"input_ids": ids * each, "attention_mask": each} for each in (mask, mask.flip(1)))
    results = {}
    for name in ("gpt2", "qwen3"):
        results |= generate(name, ORTModelForCausalLM.from_pretrained(folder / name, export=True), left)
    for merged in (False, True):
        model = ORTModelForSeq2SeqLM.from_pretrained(folder / "t5", export=True, use_merged=merged)
        results |= generate(f"t5 merged={merged}", model, right)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "smollm2", padding_side="left")
    prompts = tokenizer(["The capital of France is", "One, two,"], return_tensors="pt", padding=True)
    results |= generate("smollm2", ORTModelForCausalLM.from_pretrained(folder / "smollm2"), prompts, length=5)
    return results | {"text": tokenizer.decode(results["smollm2 tokens bound=True beams=1"][0])}
