"""Folders with a config and a tokenizer, for `--load-format dummy`."""

import json
from pathlib import Path
from typing import Any

from benchmarks.workloads import SHAPES

IMAGE_TOKENS = ["<fake_token_around_image>", "<image>", "<end_of_utterance>", "<global-img>"]

# Idefics3 as published: the 8b decoder behind a tower the size of SigLIP-400M.
VISION_SHAPE: dict[str, Any] = {
    "model_type": "idefics3",
    "scale_factor": 2,
    "pad_token_id": 0,
    "text_config": SHAPES["8b"],
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "vision_config": {
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_hidden_layers": 27,
        "num_attention_heads": 16,
        "image_size": 364,
        "patch_size": 14,
    },
}
CONFIGS = SHAPES | {"8b-vision": VISION_SHAPE}
# So small that a benchmark with it measures everything but the model.
TINY_SHAPE: dict[str, Any] = SHAPES["8b"] | {
    "vocab_size": 49_280,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": 32,
}
TINY_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
TINY_CONFIGS: dict[str, dict[str, Any]] = {
    "tiny": TINY_SHAPE,
    "tiny-vision": VISION_SHAPE
    | {"text_config": TINY_SHAPE, "vision_config": VISION_SHAPE["vision_config"] | TINY_TOWER},
}


def write_model(shape: str, tokenizer: Path, folder: Path) -> Path:
    """Pad the tokenizer to the shape's vocabulary, or most sampled ids would stream no text."""
    config: dict[str, Any] = (CONFIGS | TINY_CONFIGS)[shape]
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | {"transformers_version": "5.0.0"}))
    (folder / "tokenizer_config.json").write_text((tokenizer / "tokenizer_config.json").read_text())

    definition = json.loads((tokenizer / "tokenizer.json").read_text())
    vocabulary = definition["model"]["vocab"]
    for token in IMAGE_TOKENS:
        vocabulary[token] = len(vocabulary)
        added = {"id": vocabulary[token], "content": token}
        definition["added_tokens"].append(definition["added_tokens"][0] | added)
    while len(vocabulary) < config.get("text_config", config)["vocab_size"]:
        vocabulary[f"\u0120w{len(vocabulary)}"] = len(vocabulary)
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return folder
