"""Tiny embedding models and classifiers in the published layouts, and what they should say."""

import json

import torch
import transformers

from tests.support.tiny_models import EOS

LABELS = ["billing", "outage", "praise"]
FLAGS = {
    "cls": "pooling_mode_cls_token",
    "mean": "pooling_mode_mean_tokens",
    "max": "pooling_mode_max_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def amend(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def _save(model, source, folder):
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return folder


def save_embedder(source, folder, mode=None, after=("Normalize",)):
    """The model in `source` with no head. A `mode` adds sentence-transformers' files."""
    _save(transformers.AutoModel.from_pretrained(source), source, folder)
    if mode:
        describe_modules(folder, mode, after)
    return folder


def describe_modules(folder, mode, after=("Normalize",)):
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{kind}" if index else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(["Transformer", "Pooling", *after])
    ]
    flags = {flag: name == mode for name, flag in FLAGS.items()}
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": 64, **flags})
    options = {"max_seq_length": 2048, "do_lower_case": False}
    write_json(folder / "sentence_bert_config.json", options)


def save_classifier(source, folder, labels=LABELS, **config):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        source, id2label=dict(enumerate(labels)), pad_token_id=EOS, **config
    )
    model.score.weight.data.normal_(0, 0.2, generator=torch.Generator().manual_seed(0))
    return _save(model, source, folder)


@torch.inference_mode()
def embeddings(folder, prompts, mode="lasttoken", unit_length=True, dimensions=None):
    """From transformers' hidden states, each prompt in one pass of its own."""
    model, vectors = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32), []
    for token_ids in prompts:
        [states] = model(torch.tensor([token_ids])).last_hidden_state
        positions = torch.arange(1.0, len(states) + 1)
        pooled = {
            "lasttoken": states[-1],
            "mean": states.mean(0),
            "weightedmean": positions @ states / positions.sum(),
        }
        vectors.append(pooled[mode][:dimensions])
    vectors = torch.stack(vectors)
    return torch.nn.functional.normalize(vectors) if unit_length else vectors


def classes(folder, texts):
    """The likeliest labels and every class's score, from transformers' pipeline."""
    pipeline = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    labels, ranked = [*pipeline.model.config.id2label.values()], pipeline(texts)
    scores = [{each["label"]: each["score"] for each in ranking} for ranking in ranked]
    likeliest = [ranking[0]["label"] for ranking in ranked]
    return likeliest, torch.tensor([[score[label] for label in labels] for score in scores])
