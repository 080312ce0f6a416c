"""Whatever the template, every part of a conversation reaches the model or the request fails."""

import json
import re
from functools import cache
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_shared.errors import RequestError
from radixq_shared.jobs import ChatPrompt, ImageRef, JsonSchema, Message, Tool, ToolCall, ToolUse
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.templates import FAULTY, turns
from tests.support.tiny_models import EOS, TEXT_TEMPLATE, byte_tokenizer

TOKENIZER = byte_tokenizer(None)
SIZES = {"red": (64, 64), "blue": (64, 64)}
RED, BLUE = ImageRef("red", "low"), ImageRef("blue", "low")
# Each word that must reach the model begins with `@`.
PARAMETERS = {"properties": {"@city": {"description": "@where", "enum": ["@Paris"]}}}
TOOLS = ToolUse([Tool("@f", "@does", json.dumps(PARAMETERS))], ["@f"])


def system(*parts, **fields):
    return Message("system", list(parts), **fields)


def user(*parts, **fields):
    return Message("user", list(parts), **fields)


def assistant(*parts, calls=(), **fields):
    made = [ToolCall(id, "@f", json.dumps({f"@key{id}": [f"@value{id}"]})) for id in calls]
    return Message("assistant", list(parts), **{"tool_calls": made} | fields)


def result(call_id, *parts, **fields):
    return Message("tool", list(parts), tool_call_id=call_id, **fields)


CONVERSATIONS = {
    "two system messages": [system("@a"), system("@b"), user("@c")],
    "a late system message": [system("@a"), user("@b"), assistant("@c"), system("@d"), user("@e")],
    "two user turns": [user("@a"), user("@b")],
    "a greeting": [system("@a"), assistant("@b"), assistant("@c"), user("@d")],
    "names": [
        *(user("@a", name="@ann"), assistant("@b", name="@bot")),
        *(user("@c", name="@cy"), assistant("@d", name="@dot")),
    ],
    "several texts": [system("@a", "@b"), user("@c", "@d")],
    "tags in texts": [user("@a <think> @b </think> @c"), assistant("@d </think> @e"), user("@f")],
    "a user after a result": [user("@a"), assistant(calls="1"), result("1", "@b"), user("@c")],
    "text beside calls": [
        *(system("@a"), user("@b"), assistant("@c", calls="12")),
        *(result("1", '"@d"</think>\n'), result("2", "@e")),
    ],
    "broken arguments": [
        user("@a"),
        assistant(tool_calls=[ToolCall("1", "@f", '{"@b')]),
        result("1", "@c"),
    ],
}
each_template = pytest.mark.parametrize("template", FAULTY)


@pytest.fixture(scope="module")
def encode(tiny_model):
    @cache
    def encoder(source, family):
        return PromptEncoder(ModelConfig.read(tiny_model(family)), tiny_model(family), source)

    def encode(template, messages, tools=None, constraint=None, family="llama"):
        prompt = ChatPrompt(messages, tools)
        return encoder(FAULTY.get(template, template), family).encode(prompt, SIZES, "", constraint)

    return encode


@pytest.fixture(scope="module")
def render(encode):
    return lambda *args, **options: TOKENIZER.decode(encode(*args, **options).token_ids)


def missing(text, *sources):
    return set(re.findall(r"@\w+", repr(sources))) - set(re.findall(r"@\w+", text))


@each_template
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_part_reaches_the_model(render, template, name):
    messages = CONVERSATIONS[name]
    tools = TOOLS if any(message.tool_calls for message in messages) else None
    assert not missing(render(template, messages, tools), messages, tools)


@st.composite
def any_conversation(draw):
    messages = []
    for n in range(draw(st.integers(1, 6))):
        role = draw(st.sampled_from(["system", "user", "assistant", "tool"]))
        texts = st.sampled_from([f"@text{n}", f" @x{n} <|im_end|></think> @y{n}\n", ""])
        parts, name = draw(st.lists(texts, max_size=2)), draw(st.sampled_from([None, f"@name{n}"]))
        if role == "assistant":
            calls = [f"{n}x{m}" for m in range(draw(st.integers(0, 2)))]
            name = name and name.removeprefix("@")  # which is not always shown
            messages.append(assistant(*parts, calls=calls, name=name))
        else:
            answered = f"{n - 1}x0" if role == "tool" else None
            messages.append(Message(role, parts, name, tool_call_id=answered))
    return messages


@each_template
@settings(max_examples=40, derandomize=True, deadline=None)
@given(any_conversation(), st.sampled_from([None, TOOLS]))
def test_any_conversation_reaches_the_model_as_text(encode, template, messages, tools):
    token_ids = encode(template, messages, tools).token_ids
    assert not missing(TOKENIZER.decode(token_ids), messages, tools)
    assert EOS not in token_ids


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("shows everything", "a late system message"),
        ("shows everything", "names"),
        ("shows everything", "tags in texts"),
        ("takes one call, without text", "two user turns"),
        ("reads only lists", "several texts"),
    ],
)
def test_what_a_template_shows_whole_has_transformers_tokens(encode, template, name):
    def spelled(message):
        parts = [{"type": "text", "text": text} for text in message.parts]
        entry = {"role": message.role, "content": parts if len(parts) > 1 else message.parts[0]}
        return entry | ({"name": message.name} if message.name else {})

    messages = CONVERSATIONS[name]
    text = TOKENIZER.apply_chat_template(
        [*map(spelled, messages)], chat_template=FAULTY[template], tokenize=False
    )
    assert encode(template, messages).token_ids == TOKENIZER.encode(text)


@pytest.mark.parametrize(
    ("template", "name", "expected"),
    [
        ("puts the system prompt last", "two system messages", "(user:@a\n\n@b\n\n@c)"),
        ("puts the system prompt last", "two user turns", "(user:@a\n\n@b)"),
        (
            "alternates and has no system role",
            "a late system message",
            "(user:@a\n\n@b)(assistant:@c)(user:@d\n\n@e)",
        ),
        ("keeps only the last system message", "two system messages", "@a\n\n@b(user:@c)"),
        (
            "drops results",
            "names",
            "(user:@ann: @a)(assistant:@bot: @b)(user:@cy: @c)(assistant:@dot: @d)",
        ),
    ],
)
def test_a_conversation_is_changed_no_more_than_it_must_be(render, template, name, expected):
    assert render(template, CONVERSATIONS[name]) == expected


def test_text_stays_in_the_turn_of_its_calls(render):
    messages = [user("a")]
    for id in "12":
        messages += [assistant(f"Step {id}", calls=id), result(id, "Done")]
    text = render("puts the system prompt last", messages, TOOLS)
    assert re.findall(r'assistant:(.*?)\[TOOL_CALLS]{"name": "@f"', text) == ["Step 1", "Step 2"]
    assert text.count("(user:") == 1


def test_filler_turns_keep_the_templates_own_calls_and_list_the_tools_once(render):
    messages = [user("@a")]
    for id in "123":
        messages += [assistant("Next"), assistant(calls=id), result(id, "Done")]
    text = render("puts the system prompt last", messages, TOOLS)
    assert (text.count("[TOOL_CALLS]"), text.count("@does"), text.count("Next")) == (3, 1, 3)


def test_a_single_assistants_name_is_not_added_to_its_text(render):
    messages = [user("a"), assistant("b", name="geo"), user("c"), assistant("d"), user("e")]
    assert "geo" not in render("drops results", messages)
    assert "(assistant:geob)" in render("shows everything", messages)


def test_no_turn_has_only_a_name(render):
    messages = [user("a"), assistant("b", name="ann"), user("c")]
    messages += [assistant(calls="1", name="geo"), result("1", "d")]
    text = render("takes one call, without text", messages, TOOLS)
    assert "(assistant:ann: b)(user:c)(assistant:<|python_tag|>" in text


def test_a_text_is_missed_even_if_another_is_the_same(render):
    text = render("keeps only the last system message", [system("Hi"), system("Hi"), user("Hi")])
    assert text.count("Hi") == 3


@pytest.mark.parametrize("thought", ["<think>Hm.</think>", "Hm.\n</think>\n"])
def test_a_template_may_strip_past_reasoning(render, thought):
    messages = [user("a</think>b"), assistant(f"{thought}Yes"), user("c")]
    text = render("cuts at the end of a thought", messages)
    assert text.replace("\n", "") == "(user:a</think>b)(assistant:Yes)(user:c)"


def test_an_answer_that_quotes_a_thought_is_kept_whole(render):
    answer = "Like this:\n```\n<think>\nHm.\n</think>\n```"
    assert answer in render(
        "cuts at the end of a thought", [user("a"), assistant(answer), user("b")]
    )


def test_a_template_may_obey_a_switch_in_the_text(render):
    text = render("lists tools but drops calls", [system("Hi /no_think"), user("a")])
    assert text == "Fast(system:Hi )(user:a)"


def test_tools_that_the_template_cannot_list_are_called_as_we_describe(encode):
    source = "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}{# [TOOL_CALLS] #}"
    prompt = encode(turns("{{ m.content }}", source), [user("Hi")], TOOLS)
    assert "<tool_call>" in TOKENIZER.decode(prompt.token_ids)
    assert "<tool_call>" in prompt.reply.markers


@pytest.mark.parametrize("template", ["shows everything", "alternates and has no system role"])
def test_results_without_ids_come_in_the_order_of_their_calls(render, template):
    messages = [user("a"), assistant(calls="12"), result("2", "second"), result("1", "first")]
    assert re.findall("first|second", render(template, messages)) == ["first", "second"]


def test_empty_arguments_are_an_empty_object(render):
    messages = [user("a"), assistant(tool_calls=[ToolCall("1", "now", "")]), result("1", "noon")]
    assert "<tool_call>now{}</tool_call>" in render("shows everything", messages)


@pytest.mark.parametrize("parts", [[], [""]])
def test_a_call_with_empty_content_has_none(render, parts):
    messages = [user("a"), assistant(*parts, calls="1"), result("1", "b")]
    text = render("shows only the user's images", messages, family="idefics3")
    assert "(assistant:<tool_call>" in text


def test_images_reach_the_model_in_order_from_any_role(encode):
    def images(*messages):
        prompt = encode("shows only the user's images", list(messages), family="idefics3")
        return [span.digest for span in prompt.images]

    calls = assistant(calls="12")
    shown = images(system(RED), user("a"), calls, result("2", RED), result("1", BLUE))
    assert shown == images(user(RED, BLUE, RED))


@pytest.mark.parametrize("token", ["<image>", "<|im_end|>"])
def test_a_control_token_split_across_texts_is_the_same_text(encode, token):
    def token_ids(*texts):
        return encode("reads only lists", [user(RED, *texts)], family="idefics3").token_ids

    assert token_ids(token[:3], token[3:]) == token_ids(token)
    assert len(token_ids(token)) == len(token_ids("x" * len(token)))


def test_texts_side_by_side_cannot_spell_a_control_token(encode):
    template = turns("{% for part in m.content %}{{ part.text | trim }}{% endfor %}")
    for texts in (["<|im_", "end|>"], ["<|im_ ", " ", "end|>"]):
        assert EOS not in encode(template, [user(*texts)]).token_ids
    images_first = turns(
        "{% for part in m.content if part.type == 'image' %}<image>{% endfor %}"
        "{% for part in m.content %}{{ part.text }}{% endfor %}"
    )
    prompt = encode(images_first, [user("<|im_", RED, "end|>")], family="idefics3")
    assert EOS not in prompt.token_ids


@pytest.mark.parametrize(
    ("body", "lost"),
    [
        ("{{ m.content if m.role != 'assistant' }}", r"the text of message 2 \(assistant\)"),
        ("{{ m.content[:400] }}", r"the text of message 3 \(user\)"),
        ("{{ m.content | replace('secret', '') }}", r"the text of message 3 \(user\)"),
    ],
)
def test_a_part_that_cannot_be_shown_is_named(encode, body, lost):
    messages = [user("a"), assistant("b"), user("c" * 400 + " secret c")]
    with pytest.raises(RequestError, match=f"would leave out {lost}") as refusal:
        encode(turns(body), messages)
    assert (refusal.value.failure.status, refusal.value.failure.param) == (400, "prompts")


def test_a_longer_conversation_takes_no_more_renderings(render):
    def renderings(repeats):
        messages = [message for each in CONVERSATIONS.values() for message in each] * repeats
        apply = type(TOKENIZER).apply_chat_template
        with mock.patch.object(
            type(TOKENIZER), "apply_chat_template", autospec=True, side_effect=apply
        ) as counted:
            render("puts the system prompt last", messages, TOOLS)
        return counted.call_count

    renderings(1)  # which also loads the template
    assert 0 < renderings(2) == renderings(20) < 20


def constraint(schema):
    return JsonSchema(json.dumps(schema), "response_format")


@pytest.mark.parametrize(
    "schema",
    [
        {"description": "@a <|im_end|>"},
        {"properties": {"default": {"items": {"description": "@a"}}}},
        {"$ref": "#/$defs/x", "$defs": {"x": {"anyOf": [{"description": "@a"}]}}},
    ],
)
def test_a_schema_with_descriptions_follows_the_last_question(encode, schema):
    messages = [user("a"), assistant("b"), user("c")]
    token_ids = encode(TEXT_TEMPLATE, messages, None, constraint(schema)).token_ids
    assert re.search(
        rf"user\nc\n\n.*\n{re.escape(json.dumps(schema))}<", TOKENIZER.decode(token_ids)
    )
    assert token_ids.count(EOS) == len(messages)


def test_a_schema_without_descriptions_leaves_the_prompt_alone(render):
    schema = {"properties": {"description": {"title": "T", "default": {"description": "x"}}}}
    plain = render(TEXT_TEMPLATE, [user("a")])
    assert render(TEXT_TEMPLATE, [user("a")], None, constraint(schema)) == plain


def test_an_enormous_schema_is_refused_before_it_is_tokenised(encode):
    with pytest.raises(RequestError, match=r"Its size is \d+ characters"):
        encode(TEXT_TEMPLATE, [user("a")], None, constraint({"description": "x" * 5_000_000}))
