"""Small seeded encoders with each kind of head, which optimum exports and checks on the engine at hand."""

import torch
import transformers
from optimum import onnxruntime as optimum

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
MODELS = {
    "bert": ("", "FeatureExtraction"),
    "roberta": ("ForSequenceClassification", "SequenceClassification"),
    "electra": ("ForQuestionAnswering", "QuestionAnswering"),
    "mpnet": ("ForMaskedLM", "MaskedLM"),
    "vit": ("ForImageClassification", "ImageClassification"),
}


def prepare(folder):
    for name, (head, _) in MODELS.items():
        torch.manual_seed(0)
        settings = {"image_size": 32, "patch_size": 8} if name == "vit" else {"vocab_size": 200}
        config = transformers.AutoConfig.for_model(name, **SIZES, **settings, initializer_range=0.2)
        getattr(transformers, f"AutoModel{head}").from_config(config).save_pretrained(folder / name)


def inputs_for(model, batch, length):
    random = torch.Generator().manual_seed(length)
    ids = torch.randint(5, 200, (batch, length), generator=random)
    known = {
        "input_ids": ids,
        "attention_mask": (torch.arange(length) < length - 2 * torch.arange(batch)[:, None]).long(),
        "token_type_ids": torch.zeros_like(ids),
        "pixel_values": torch.randn(batch, 3, 32, 32, generator=random),
    }
    return {name: known[name] for name in model.input_names}


def answers(folder):
    results = {}
    for name, (_, task) in MODELS.items():
        model = getattr(optimum, f"ORTModelFor{task}").from_pretrained(folder / name, export=True)
        for model.use_io_binding in (False, True):
            for batch, length in ((3, 11), (1, 4)):
                for key, value in model(**inputs_for(model, batch, length)).items():
                    results[f"{name} {key} bound={model.use_io_binding} batch={batch}"] = value
    return results
