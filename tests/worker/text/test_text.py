"""Tokenising, detokenising and stop strings."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.errors import CommandError, RequestError
from radixq_shared.jobs import ChatPrompt, ImageRef, Message, Sampling, ToolCall
from radixq_worker.engine.protocol import Logprobs, Token
from radixq_worker.inputs.chat.template import ChatTemplate
from radixq_worker.models.vision.interface import Markup
from radixq_worker.outputs.stop_strings import StopMatcher
from radixq_worker.outputs.text import TextOutput
from radixq_worker.text.reply_format import ReplyFormat, Thinking
from radixq_worker.text.tokenizer import Encoder, load_tokenizer
from radixq_worker.text.vocabulary import Vocabulary
from tests.support.tiny_models import TEXT_TEMPLATE, byte_tokenizer, sentencepiece_tokenizer

seeded = settings(max_examples=200, derandomize=True, deadline=None)


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece"])
def backend(request):
    if request.param == "sentencepiece":
        return sentencepiece_tokenizer()
    return byte_tokenizer(TEXT_TEMPLATE).backend_tokenizer


def texts(backend):
    control = [token.content for token in backend.get_added_tokens_decoder().values()][:2]
    pieces = st.sampled_from([*control, "a", "b", " ", "\n", "<", "é", "中", "😀", "\0"])
    return st.lists(pieces, max_size=12).map("".join)


def answer_to(backend, token_ids, **sampling):
    vocabulary = Vocabulary(backend, backend.get_vocab_size())
    answer, deltas = (
        TextOutput(0, Sampling(top_logprobs=0, **sampling), vocabulary, begins_text=True),
        [],
    )
    for count, id in enumerate(token_ids, start=1):
        ending = "length" if count == len(token_ids) else None
        deltas.append(answer.push(Token(0, id, 0, ending, Logprobs(-1.0, [], []))))
        if answer.finish_reason:
            break
    choice = answer.choice()
    assert "".join(delta.text for delta in deltas) == choice.text
    assert [entry for delta in deltas for entry in delta.logprobs] == choice.logprobs
    return choice


@seeded
@given(st.data())
def test_a_templates_text_is_tokenised_as_the_tokenizer_would(backend, data):
    text = data.draw(texts(backend))
    assert Encoder(backend).encode_chat(text) == backend.encode(text).ids


@seeded
@given(st.data())
def test_quoted_text_has_no_control_token_and_loses_nothing(backend, data):
    text, encoder = "a" + data.draw(texts(backend)), Encoder(backend)
    ids = encoder.encode_chat(encoder.quote(text))
    assert not set(ids) & set(backend.get_added_tokens_decoder())
    assert backend.decode(ids) == text


@seeded
@given(st.data())
def test_streamed_text_is_what_the_tokenizer_decodes(backend, data):
    ids = backend.encode(data.draw(texts(backend))).ids
    assert answer_to(backend, ids).text == backend.decode(ids)


@seeded
@given(st.lists(st.integers(0, 271), max_size=30))
def test_broken_characters_decode_as_the_tokenizer_does(ids):
    backend = byte_tokenizer(TEXT_TEMPLATE).backend_tokenizer
    assert answer_to(backend, ids).text == backend.decode(ids)


@seeded
@given(st.data(), st.sampled_from([None, ReplyFormat(Thinking.BEGUN)]))
def test_tokens_that_come_in_runs_make_the_same_answer(backend, data, reply):
    ids = backend.encode("</think>".join(data.draw(texts(backend)) for _ in "12")).ids
    vocabulary = Vocabulary(backend, backend.get_vocab_size())
    singly, in_runs = (
        TextOutput(0, Sampling(), vocabulary, begins_text=True, reply=reply) for _ in "12"
    )
    for id in ids[:-1]:
        singly.push(Token(0, id, 0))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(ids) - 1))))
    for start, end in pairwise([0, *cuts, len(ids) - 1]):
        delta = in_runs.extend(ids[start:end])
        assert (delta.offset, delta.token_ids) == (start, ids[start:end])
    for answer in (singly, in_runs):
        answer.push(Token(0, ids[-1], 0, "length"))
    assert in_runs.choice() == singly.choice()


def test_logprobs_are_placed_in_the_text_without_the_thought(backend):
    vocabulary = Vocabulary(backend, backend.get_vocab_size())
    reply = ReplyFormat(Thinking.BEGUN)
    answer = TextOutput(0, Sampling(top_logprobs=0), vocabulary, begins_text=True, reply=reply)
    for id in backend.encode("Let me see.</think>xy").ids:
        answer.push(Token(0, id, 0, None, Logprobs(-1.0, [], [])))
    choice = answer.choice()
    assert choice.text == "xy"
    assert {entry.text_offset for entry in choice.logprobs} <= {0, 1}


def test_logprobs_give_no_part_of_a_stop_string_away(backend):
    choice = answer_to(backend, backend.encode("x中y中中z").ids, stop=["中中"])
    assert (choice.text, choice.finish_reason) == ("x中y", "stop")
    assert b"".join(entry.chosen.token for entry in choice.logprobs).strip() == "x中y".encode()


@seeded
@given(st.lists(st.text("ab", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=5)))
def test_stopping_does_not_depend_on_where_the_pieces_end(pieces, stops):
    matcher, sent, whole = StopMatcher(stops), "", "".join(pieces)
    for piece in pieces:
        sent += "" if matcher.stopped else matcher.feed(piece)
    for end in range(len(whole) + 1):
        if lengths := [len(stop) for stop in stops if whole[:end].endswith(stop)]:
            assert (matcher.stopped, sent) == (True, whole[: end - max(lengths)])
            return
    held = matcher.flush()
    assert (matcher.stopped, sent + held) == (False, whole)
    assert not held or any(stop.startswith(held) for stop in stops)


def test_a_tokenizer_loads_without_the_code_that_its_folder_names(tmp_path):
    byte_tokenizer(None).save_pretrained(tmp_path)
    (tmp_path / "own.py").write_text("raise SystemExit")
    code = {"auto_map": {"AutoConfig": "own.Config", "AutoTokenizer": ["own.Slow", "own.Fast"]}}
    (tmp_path / "config.json").write_text(json.dumps(code | {"model_type": "internlm2"}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(code | {"tokenizer_class": "Slow"}))
    assert load_tokenizer(tmp_path).encode("the end") == byte_tokenizer(None).encode("the end")


def template(source, markup=None):
    return ChatTemplate(source, byte_tokenizer(None), lambda text: text.replace("<", "«"), markup)


def test_a_text_template_gets_parts_joined_and_images_placed():
    message = Message("user", ["a", "<b", ImageRef("0"), "c"])
    assert (
        template("{{ messages[0].content }}", Markup()).render(ChatPrompt([message])).text
        == "a\n«b<image>c"
    )


def test_everything_that_reaches_a_template_is_quoted():
    call = ToolCall("<1", "<f", '{"x": "\\u003c"}')
    message = Message("assistant", ["<"], name="<", tool_calls=[call], tool_call_id="<")
    rendered = template("{{ messages }}{{ tools }}{# <tool_call> #}").render(ChatPrompt([message]))
    assert (rendered.text.count("«"), rendered.text.count("<")) == (6, 0)


def test_templates_that_fail():
    with pytest.raises(CommandError, match="invalid"):
        template("{{ unclosed")
    with pytest.raises(RequestError, match="Roles must alternate"):
        template("{{ raise_exception('Roles must alternate') }}").render(
            ChatPrompt([Message("user", ["a"])])
        )
