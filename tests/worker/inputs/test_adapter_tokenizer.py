"""The tokenizers and chat templates that trainers save beside an adapter."""

import json
import shutil

import pytest
from transformers import AutoTokenizer

from radixq_shared.errors import CommandError
from radixq_worker.inputs.adapter_tokenizer import AdapterTokenizerCheck
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.pooling_models import amend

OTHER = "{% for m in messages %}### {{ m.role }}: {{ m.content }}\n{% endfor %}"


@pytest.fixture
def base(tiny_model):
    return tiny_model("llama")


@pytest.fixture
def tokenizer(base):
    return AutoTokenizer.from_pretrained(base)


def check_for(base, chat_template=None):
    return AdapterTokenizerCheck(ModelConfig.read(base), base, chat_template)


def test_a_trainers_copy_is_accepted(base, tokenizer, tmp_path):
    check_for(base)(tmp_path)  # as is none
    tokenizer.add_special_tokens({"pad_token": "<|PAD_TOKEN|>"})
    tokenizer.add_special_tokens({"pad_token": "<filler>", "unk_token": "<unknown>"})
    tokenizer(["a", "b c"], padding=True, padding_side="left", truncation=True, max_length=2)
    tokenizer.chat_template = f"{{% generation %}}{tokenizer.chat_template}{{% endgeneration %}}"
    tokenizer.save_pretrained(tmp_path)
    check_for(base)(tmp_path)
    check_for(base, OTHER)(tmp_path)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("chat_template.jinja", OTHER),
        ("chat_template.json", {"chat_template": OTHER}),
        ("tokenizer_config.json", {"chat_template": OTHER}),
        ("tokenizer_config.json", {"chat_template": [{"name": "default", "template": OTHER}]}),
    ],
)
def test_another_template_needs_the_base_to_be_served_with_it(base, tmp_path, file, content):
    (tmp_path / file).write_text(content if content is OTHER else json.dumps(content))
    with pytest.raises(CommandError, match=r"chat template differs.*a user's message"):
        check_for(base)(tmp_path)
    check_for(base, OTHER)(tmp_path)


def test_a_template_that_differs_only_with_tools(base, tokenizer, tmp_path):
    tokenizer.chat_template = {"default": tokenizer.chat_template, "tool_use": OTHER}
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(CommandError, match="a tool call"):
        check_for(base)(tmp_path)


def test_a_template_for_a_base_that_has_none(base, tmp_path, caplog):
    bare, adapter = shutil.copytree(base, tmp_path / "bare"), tmp_path / "adapter"
    adapter.mkdir()
    shutil.move(bare / "chat_template.jinja", adapter)
    check_for(bare)(adapter)
    assert "--chat-template" in caplog.text


def test_only_the_chats_that_an_adapters_template_can_write_are_compared(base, tmp_path):
    served = "{{ tools or '' }}{{ enable_thinking }}" + OTHER
    no_system = "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}"
    (tmp_path / "chat_template.jinja").write_text(no_system + OTHER)
    check_for(base, served)(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0]['from'].upper() }}")
    with pytest.raises(CommandError, match="cannot write"):
        check_for(base, served)(tmp_path)


def test_a_vocabulary_that_cannot_be_loaded_is_not_compared(base, tokenizer, tmp_path, caplog):
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1")
    check_for(base)(tmp_path)
    assert "Cannot compare" in caplog.text
    (tmp_path / "chat_template.jinja").write_text(OTHER)
    with pytest.raises(CommandError, match="chat template differs"):
        check_for(base)(tmp_path)


def test_each_change_to_the_tokenizer_is_named(base, tokenizer, tmp_path):
    check = check_for(base)

    def refusal():
        with pytest.raises(CommandError, match="tokenizer differs") as refused:
            check(tmp_path)
        tokenizer.save_pretrained(tmp_path)
        return str(refused.value)

    tokenizer.save_pretrained(tmp_path)
    check(tmp_path)
    amend(tmp_path / "tokenizer_config.json", eos_token="<|im_start|>")
    assert "end with '<|im_start|>'" in refusal()
    amend(tmp_path / "tokenizer.json", normalizer={"type": "Lowercase"})
    assert "splits text" in refusal()
    tokenizer.add_tokens(["<sql>"])
    tokenizer.save_pretrained(tmp_path)
    assert "'<sql>'" in refusal()
