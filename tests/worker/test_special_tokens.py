"""The tokens around a raw prompt, and tokenizers that do not fit their model."""

import shutil

import pytest
import transformers
from tokenizers.processors import ByteLevel, TemplateProcessing

from radixq_shared.jobs import Task, TextPrompt
from radixq_worker.models.checkpoint import Checkpoint
from radixq_worker.prompts import PromptEncoder
from tests.support.pooling_models import amend
from tests.support.tiny_models import TEXT_TEMPLATE, byte_tokenizer

BOS, EOS, OTHER = "<|im_start|>", "<|im_end|>", "<end_of_utterance>"


@pytest.fixture
def folder(tiny_model, tmp_path):
    shutil.copy(tiny_model("llama") / "config.json", tmp_path)
    return tmp_path


def save_tokenizer(folder, post_processor=None, template=TEXT_TEMPLATE, added=()):
    backend = byte_tokenizer(None).backend_tokenizer
    backend.add_tokens(list(added))
    backend.post_processor = ByteLevel()
    if post_processor:
        used = [(word, backend.token_to_id(word)) for word in post_processor.split() if "<" in word]
        backend.post_processor = TemplateProcessing(single=post_processor, special_tokens=used)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=BOS, eos_token=EOS, chat_template=template
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def encoder(folder, task=Task.GENERATE):
    return PromptEncoder(Checkpoint.read(folder, task=task), folder, None)


@pytest.mark.parametrize(
    ("post_processor", "flags", "task", "expected"),
    [
        # As Command-R+ and as DeepSeek-V3.
        (f"{BOS} $A {OTHER} {EOS}", (True, False), Task.GENERATE, [BOS, "a"]),
        (None, (True, False), Task.GENERATE, [BOS, "a"]),
        (f"{BOS} $A {OTHER} {EOS}", (True, False), Task.EMBED, [BOS, "a"]),
        (f"{BOS} $A", (False, None), Task.GENERATE, ["a"]),
        (f"{BOS} $A", (None, None), Task.GENERATE, [BOS, "a"]),
        # As Qwen3-Embedding, whose last token is not the one that it calls its end.
        (f"$A {OTHER}", (False, None), Task.EMBED, ["a", OTHER]),
        (None, (None, True), Task.EMBED, ["a", EOS]),
        # As a model that was fine-tuned with the flag on.
        (f"{BOS} $A {EOS}", (True, True), Task.GENERATE, [BOS, "a"]),
    ],
)
def test_the_configs_flags_decide_the_tokens_around_a_prompt(
    folder, post_processor, flags, task, expected
):
    tokenizer = save_tokenizer(folder, post_processor)
    named = zip(("add_bos_token", "add_eos_token"), flags, strict=True)
    amend(folder / "tokenizer_config.json", **{k: v for k, v in named if v is not None})
    ids = encoder(folder, task).encode(TextPrompt("a"), {}, "").token_ids
    assert tokenizer.convert_ids_to_tokens(ids) == expected
