"""A model's tokenizer, in the form that grammars need."""

import json
import secrets

import tokenizers

from radixq_worker.engine.grammars.messages import TokenTable
from radixq_worker.text.vocabulary import reserved_tokens


def token_table_of(
    backend: tokenizers.Tokenizer, vocab_size: int, end_ids: list[int]
) -> TokenTable:
    """Control tokens get secret names, so that no text that a grammar forces can become one."""
    secret = secrets.token_hex(12)
    names = {text: f"<{secret}:{id}>" for text, id in reserved_tokens(backend).items()}
    definition = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
    definition["added_tokens"] = [
        token | {"content": names.get(token["content"], token["content"])}
        for token in definition["added_tokens"]
        if token["id"] < vocab_size
    ]
    model = definition["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(text, text): id for text, id in model["vocab"].items()}
    else:
        model["vocab"] = [(names.get(text, text), score) for text, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    return TokenTable(json.dumps(definition), vocab_size, end_ids)
