from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from samples import TEXTS


def answers(folder):
    TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, ModelSource(hf="Xenova/all-MiniLM-L6-v2"), dim=384)
    embedder = TextEmbedding("minilm", specific_model_path=str(folder / "minilm"), cache_dir=str(folder))
    return {"embeddings": list(embedder.embed(TEXTS, batch_size=2))}
