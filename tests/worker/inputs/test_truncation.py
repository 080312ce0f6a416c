"""Prompts that are too long: what is kept of them, at what cost, and how they are refused."""

import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.errors import RequestError
from radixq_shared.jobs import (
    ChatPrompt,
    JobRequest,
    Message,
    Sampling,
    Task,
    TextPrompt,
    TokenPrompt,
    ToolCall,
    Truncation,
)
from radixq_worker.inputs.chat import tracing
from radixq_worker.inputs.chat.template import ChatTemplate
from radixq_worker.inputs.overflow import overflow
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.inputs.truncation.limit import PromptLimit, prompt_limit
from radixq_worker.inputs.truncation.tokens import TokenCutter, Tokens
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.vision.interface import Markup
from radixq_worker.text import pieces, tokenizer
from tests.support.chats import Chat, picture
from tests.support.templates import FAULTY
from tests.support.tiny_models import EOS, byte_tokenizer
from tests.support.vision_rig import SMALL, TALL, WIDE, chat

TOKENIZER = byte_tokenizer(None)
each_side = pytest.mark.parametrize("drop", ["first_tokens", "last_tokens"])


@pytest.fixture(scope="module")
def encode(tiny_model):
    model = tiny_model("llama")
    encoder = PromptEncoder(ModelConfig.read(model), model, FAULTY["shows everything"])

    def encode(prompt, *limit):
        return encoder.encode(prompt, {}, "", limit=PromptLimit(*limit) if limit else None)

    return encode


def user(text):
    return Message("user", [text])


def kept(ids, count, drop):
    return ids[-count:] if drop == "first_tokens" else ids[:count]


@each_side
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([" the", "é中", "\n", "ab", "<|im_end|>"]), min_size=1), st.data())
def test_the_tokens_are_those_at_one_end_of_the_whole_prompt(encode, drop, words, data):
    text = "".join(words) * data.draw(st.sampled_from([1, 500]))
    count = data.draw(st.integers(1, 300))
    for prompt in (TextPrompt(text), ChatPrompt([user(text)]), TokenPrompt([*text.encode()])):
        whole, short = encode(prompt).token_ids, encode(prompt, count, drop)
        assert short.token_ids == kept(whole, count, drop)
        assert short.is_truncated == (len(whole) > count)


@each_side
def test_the_tokenizers_special_tokens_stay(tiny_model, tmp_path, drop):
    with_both = byte_tokenizer(None)
    with_both.bos_token = "<|im_start|>"
    with_both.save_pretrained(tmp_path)
    flags = '{"add_bos_token": true, "add_eos_token": true,'
    config = tmp_path / "tokenizer_config.json"
    config.write_text(config.read_text().replace("{", flags, 1))
    encoder = PromptEncoder(ModelConfig.read(tiny_model("llama"), task=Task.EMBED), tmp_path, None)
    ids = encoder.encode(TextPrompt("123456"), {}, "", limit=PromptLimit(4, drop)).token_ids
    assert ids == [0, *kept(TOKENIZER.encode("123456"), 2, drop), EOS]


@each_side
@pytest.mark.parametrize("family", ["llava_next", "qwen3_vl"])
def test_an_image_is_kept_or_dropped_whole(vision, drop):
    asked = chat(["one", WIDE, "two", TALL], ["Yes"], [SMALL, "Again?"])
    whole, counts = vision.encoder.encode(asked.prompt(), asked.sizes, ""), set()
    for count in range(1, len(whole.token_ids) + 7, 7):
        short = vision.encoder.encode(
            asked.prompt(), asked.sizes, "", limit=PromptLimit(count, drop)
        )
        assert len(short.token_ids) <= count
        counts.add(len(short.images))
        originals = kept(whole.images, len(short.images), drop) if short.images else ()
        for span, original in zip(short.images, originals, strict=True):
            assert span.digest == original.digest
            ours = short.token_ids[span.start : span.end]
            assert ours == whole.token_ids[original.start : original.end]
    assert (counts, short) == ({0, 1, 2, 3}, whole)


@each_side
def test_the_tiles_of_an_image_stay_together(tiny_model, drop):
    model = tiny_model("smolvlm")
    encoder = PromptEncoder(ModelConfig.read(model), model, None)
    asked = Chat([[picture("red_circle")] * 40], detail="auto")  # more than the context holds
    for count in (60, 150, 2000):
        short = encoder.encode(asked.prompt(), asked.sizes, "", limit=PromptLimit(count, drop))
        assert (len(short.images) % 5, bool(short.images)) == (0, count > 60)
        assert count - 110 < len(short.token_ids) <= count


@pytest.mark.parametrize("drop", ["first_tokens", "last_tokens", "messages"])
def test_little_of_a_hopeless_prompt_is_tokenised(encode, drop):
    huge = "word " * 1_000_000
    prompts = [ChatPrompt([user(huge), Message("assistant", ["Yes"]), user("So?")])]
    prompts += [] if drop == "messages" else [TextPrompt(huge)]
    for prompt in prompts:
        with mock.patch.object(tokenizer, "_encode", wraps=tokenizer._encode) as tokenise:
            assert 0 < len(encode(prompt, 100, drop).token_ids) <= 100
        assert sum(len(call.args[1]) for call in tokenise.call_args_list) < 20_000


@each_side
def test_a_prompt_that_gets_denser_is_not_tokenised_far_beyond_what_is_kept(drop):
    def words(texts, images):
        lengths.append(len(texts[0].split()))
        return Tokens(texts[0].split())

    lengths, parts = [], ["a " * 1_000_000, " " * 1_000_000, "b " * 10]
    text = "".join(parts if drop == "first_tokens" else parts[::-1])
    cutter = TokenCutter(100, drop == "first_tokens", Markup(), words)
    assert cutter.cut([text], [], [], []).ids == kept(text.split(), 100, drop)
    assert max(lengths) < pieces.PIECE_LENGTH


@pytest.mark.parametrize("drop", ["first_tokens", "messages"])
def test_a_huge_call_in_an_old_turn_is_dropped_unrendered(encode, drop):
    call = ToolCall("a", "f", f'{{"a": [{"1," * 200_000}1]}}')
    old = [user("Go"), Message("assistant", [], tool_calls=[call]), user("word " * 500_000)]
    recent = [Message("assistant", ["Yes"]), user("So?")]
    with mock.patch.object(tracing, "arguments_of", side_effect=AssertionError):
        short = encode(ChatPrompt([*old, *recent]), 40, drop)
    assert short.is_truncated
    assert short.token_ids[-10:] == encode(ChatPrompt(recent)).token_ids[-10:]


def test_a_hopeless_prompt_is_refused_in_the_words_that_clients_look_for(encode):
    with pytest.raises(RequestError) as refusal:
        encode(TextPrompt("word " * 1_000_000))
    failure = refusal.value.failure
    assert failure.code == "context_length_exceeded"
    assert re.search(r"prompt is too long\D*\d+ tokens > 2048 maximum", failure.message)
    assert "This model's maximum context length is 2048 tokens" in failure.message
    assert "exceeds the context window" in failure.message


def test_an_overflow_says_what_the_answer_needs():
    assert overflow(90, 100, "prompts", answer=20).failure.message == (
        "The prompt is too long: 90 tokens > 80 maximum. This model's maximum context length is "
        "100 tokens, and the answer needs at least 20, so the request exceeds the context window."
    )


def round_of(name):
    call = Message("assistant", [], tool_calls=[ToolCall("same id", "f", f'{{"@{name}": 1}}')])
    return [call, Message("tool", [f"@{name.upper()}"], tool_call_id="same id")]


def test_the_oldest_turns_go_first_and_then_the_oldest_rounds(encode):
    call, result = round_of("e")
    messages = [Message("system", ["@s"]), user("@a"), *round_of("b"), Message("system", ["@t"])]
    messages += [user("@c"), Message("assistant", ["@d"]), call, user("@i"), result]
    messages += [user("@f"), *round_of("g"), *round_of("h")]
    seen = []
    for count in range(420, 0, -10):
        ids = encode(ChatPrompt(messages), count, "messages").token_ids
        seen.append("".join(re.findall(r"@(\w)", TOKENIZER.decode(ids))))
        assert len(ids) <= count or seen[-1] == "stfhH"
    assert [*dict.fromkeys(seen)] == ["sabBtcdeiEfgGhH", "stcdeiEfgGhH", "stfgGhH", "stfhH"]


def test_dropping_turns_takes_few_renderings(encode):
    messages = [Message(("user", "assistant")[n % 2], [f"{n}"]) for n in range(1025)]
    with mock.patch.object(
        ChatTemplate, "render", autospec=True, side_effect=ChatTemplate.render
    ) as render:
        assert 470 < len(encode(ChatPrompt(messages), 500, "messages").token_ids) <= 500
    assert render.call_count <= 12


@pytest.mark.parametrize(
    ("truncation", "options", "tokens"),
    [
        (Truncation(drop="first_tokens", max_tokens=50), {"max_tokens": 790}, 50),
        (Truncation(drop="first_tokens", max_tokens=801), {}, None),
        (Truncation(drop="first_tokens"), {}, 799),
        (Truncation(drop="first_tokens"), {"max_tokens": 700}, 100),
        (Truncation(drop="first_tokens"), {"max_tokens": 9000}, 400),
        (Truncation(drop="last_tokens"), {"max_tokens": 0}, 800),
        (Truncation(drop="messages"), {}, 700),
        (Truncation(drop="messages"), {"max_tokens": 700}, 400),
        (Truncation(drop="messages"), {"min_tokens": 500}, 300),
    ],
)
def test_the_limit_leaves_room_for_the_answer(truncation, options, tokens):
    limit = prompt_limit(JobRequest([], Sampling(**options), truncation=truncation), 800)
    assert (limit and limit.tokens) == tokens
