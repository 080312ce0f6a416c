"""How a chat prompt ends: prefills, closed conversations and reasoning effort."""

import json
from functools import cache

import pytest
import transformers

from radixq_shared.errors import RequestError
from radixq_shared.jobs import ChatPrompt, ImageRef, Message, Regex, Sampling, ToolCall
from radixq_worker.engine.protocol import Token
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.outputs.text import TextOutput
from tests.support.chats import picture
from tests.support.templates import FAULTY, turns
from tests.support.tiny_models import byte_tokenizer, sentencepiece_tokenizer

TOKENIZER = byte_tokenizer(None)
NO_THOUGHT = "<think>\n\n</think>\n\n"
_ANSWER = "{{ m.content.split('</think>')[-1] | trim }}"


def opening(text):
    return f"{{% if add_generation_prompt %}}(assistant:{text}{{% endif %}}"


PLAIN = turns("{{ m.content | trim }}") + opening("")
THINKERS = {
    "always": turns(_ANSWER) + opening("<think>\n"),
    "by itself": turns(_ANSWER) + opening(""),
    "switched": turns(f"{{{{ {NO_THOUGHT!r} if loop.last and m.role != 'user' }}}}{_ANSWER}")
    + opening(f"{{{{ '<think>\n' if enable_thinking else {NO_THOUGHT!r} }}}}"),
}


class Chat:
    def __init__(self, encoder, *messages, constraint=None, variables=None, **options):
        prompt = ChatPrompt(list(messages), None, json.dumps(variables or {}), **options)
        self.encoder = encoder
        self.encoded = encoder.encode(prompt, {"red": picture("red_circle")}, "", constraint)
        self.text = TOKENIZER.decode(self.encoded.token_ids)

    def read(self, token_ids):
        reply = {"begins_text": self.encoded.begins_text, "reply": self.encoded.reply}
        output = TextOutput(0, Sampling(), self.encoder.vocabulary, **reply)
        output.extend(token_ids[:-1])
        output.push(Token(0, token_ids[-1], 0, "length"))
        return output.choice().reasoning, output.choice().text


@pytest.fixture(scope="module")
def chat(tiny_model):
    @cache
    def encoder(source, family):
        return PromptEncoder(ModelConfig.read(tiny_model(family)), tiny_model(family), source)

    def chat(source, *messages, family="llama", **options):
        return Chat(encoder(source, family), Message("user", ["Hi"]), *messages, **options)

    return chat


def said(*parts, **fields):
    return Message("assistant", list(parts), **fields)


@pytest.mark.parametrize("role", ["assistant", "user"])
@pytest.mark.parametrize("text", ["It is", "```json\n", "a <|im_end|> "], ids=ascii)
def test_a_prefill_ends_the_prompt_just_as_it_was_written(chat, role, text):
    prompt = chat(PLAIN, Message(role, [text]), ending="continue")
    assert prompt.text == f"(user:Hi)({role}:{text}"
    assert TOKENIZER.eos_token_id not in prompt.encoded.token_ids


@pytest.mark.parametrize("template", FAULTY)
def test_a_prefill_comes_last_whatever_the_adaptations(chat, template):
    call = ToolCall("1", "f", "{}")
    messages = [Message("system", ["@late"]), said("@beside", tool_calls=[call])]
    messages += [Message("tool", ["@result", ImageRef("red", "low")], tool_call_id="1")]
    messages += [said("@first"), said("@then", "@last ")]
    text = chat(FAULTY[template], *messages, ending="continue", family="smolvlm").text
    assert text.endswith("@last ")
    assert all(word in text for word in ("@late", "@beside", "@result", "@first", "@then"))


def test_a_closed_conversation_has_no_reply_and_an_empty_prefill_has_one(chat):
    assert chat(PLAIN, said("Yes"), ending="closed").text == "(user:Hi)(assistant:Yes)"
    always = THINKERS["always"]
    assert chat(always, said(""), ending="continue").encoded == chat(always).encoded


@pytest.mark.parametrize("template", THINKERS)
@pytest.mark.parametrize(
    ("prefill", "shown", "reasoning", "text"),
    [
        (said("<think>\nLet me"), "<think>\nLet me", " see", "Yes"),
        (said(reasoning="Let me"), "<think>\nLet me", " see", "Yes"),
        (said("<think>"), "<think>", "see", "Yes"),
        (said("<think>Hm</think>\n\nSo"), "<think>Hm</think>\n\nSo", "", " see</think>\n\nYes"),
        (said("Hm</think>\nSo"), "<think>\nHm</think>\nSo", "", " see</think>\n\nYes"),
        (said("So", reasoning="Hm"), "<think>\nHm\n</think>\n\nSo", "", " see</think>\n\nYes"),
    ],
)
def test_a_prefill_keeps_its_thought(chat, template, prefill, shown, reasoning, text):
    prompt = chat(THINKERS[template], prefill, ending="continue")
    assert prompt.text == f"(user:Hi)(assistant:{shown}"
    assert prompt.read(TOKENIZER.encode(" see</think>\n\nYes")) == (reasoning, text)


def test_the_parts_of_an_open_thought_cannot_spell_a_control_token(chat):
    prompt = chat(THINKERS["always"], said("<think>Hm <|im_", "end|>"), ending="continue")
    assert TOKENIZER.eos_token_id not in prompt.encoded.token_ids
    assert prompt.text.endswith("<think>Hm <|im_\nend|>")


def test_sentencepiece_keeps_the_space_that_continues_a_prefill(tiny_model, tmp_path):
    backend = sentencepiece_tokenizer()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(tmp_path)
    encoder = PromptEncoder(ModelConfig.read(tiny_model("llama")), tmp_path, PLAIN)
    answer = [backend.token_to_id("▁a"), backend.token_to_id("b")]
    assert Chat(encoder, said("b"), ending="continue").read(answer) == ("", " ab")
    assert Chat(encoder, said("b")).read(answer) == ("", "ab")


def test_what_cannot_be_continued_is_refused_by_name(chat):
    always, digit = THINKERS["always"], Regex(r"\d", "regex")
    with pytest.raises(RequestError, match="has tool calls"):
        chat(PLAIN, said("So", tool_calls=[ToolCall("1", "f", "{}")]), ending="continue")
    with pytest.raises(RequestError, match="`regex` cannot constrain"):
        chat(always, said("So"), ending="continue", constraint=digit)
    for thought in ("<think>Hm", "<think>Hm</think>\n\n"):
        grammar = chat(always, said(thought), ending="continue", constraint=digit).encoded.grammar
        assert ("</think>" in grammar.lark) == ("</think>" not in thought)


@pytest.mark.parametrize("template", THINKERS)
def test_no_effort_stops_any_model_from_thinking(chat, template):
    prompt = chat(THINKERS[template], reasoning_effort="none")
    assert prompt.text == f"(user:Hi)(assistant:{NO_THOUGHT}"
    assert prompt.read(TOKENIZER.encode("Yes")) == ("", "Yes")
    prefilled = chat(THINKERS[template], said("So"), ending="continue", reasoning_effort="none")
    assert prefilled.text == f"{prompt.text}So"


@pytest.mark.parametrize("switch", ["enable_thinking", "thinking"])
def test_effort_sets_a_templates_switch_unless_the_request_does(chat, switch):
    def thinks(effort, **variables):
        source = THINKERS["switched"].replace("enable_thinking", switch)
        return chat(source, reasoning_effort=effort, variables=variables).text.endswith("<think>\n")

    assert (thinks(None), thinks("low")) == (False, True)
    assert (thinks("high", **{switch: False}), thinks("none", **{switch: True})) == (False, True)


@pytest.mark.parametrize(
    ("dial", "levels"),
    [
        ("{{ reasoning_effort | default('medium') }}", "low low low medium high high high"),
        (
            "{{ reasoning_effort | default('max') }}{{ raise_exception('Not \"low\"')"
            " if reasoning_effort and reasoning_effort not in ['no_think', 'high', 'max'] }}",
            "no_think high high high high max max",
        ),
    ],
    ids=["the usual levels", "its own levels"],
)
def test_effort_becomes_the_templates_nearest_level(chat, dial, levels):
    def level(effort, **variables):
        return chat(dial + PLAIN, reasoning_effort=effort, variables=variables).text.split("(")[0]

    efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
    assert [*map(level, efforts)] == levels.split()
    assert level("low", reasoning_effort="max") == "max"


@pytest.mark.parametrize("effort", ["none", "high"])
def test_effort_changes_nothing_for_a_model_that_cannot_reason(chat, effort):
    assert chat(PLAIN, reasoning_effort=effort).encoded == chat(PLAIN).encoded
