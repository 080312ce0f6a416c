"""Tools and reasoning in each format: what the template is shown, and what the grammar allows."""

import json
import re
from functools import cache

import pytest
from msgspec.structs import replace

from radixq_shared.deltas import Transcript, join_calls
from radixq_shared.errors import RequestError
from radixq_shared.jobs import (
    ChatPrompt,
    JsonSchema,
    Message,
    Outcome,
    Regex,
    Status,
    Tool,
    ToolCall,
    ToolUse,
)
from radixq_worker.engine.grammars.state import GrammarError
from radixq_worker.engine.protocol import Token
from radixq_worker.inputs.chat.tool_prompt import definition
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support import formats
from tests.support.formats import Family, deepseek
from tests.support.reply_rig import Rig
from tests.support.schemas import closed, validate
from tests.support.templates import XML_CALLS
from tests.support.tiny_models import EOS, TEXT_TEMPLATE, byte_tokenizer

_TURNS = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
    "<|im_start|>{{ m.role }}:{{ m.reasoning_content }}{{ m.content }}CALLS<|im_end|>{% endfor %}"
    "<|im_start|>"
)
# Each has the marks by which its family is known, and makes that family's demands.
TEMPLATES = {
    "hermes": _TURNS.replace(
        "CALLS",
        "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}",
    )
    + "{{ {True: '<think>\n', False: '<think></think>\n\n'}.get(enable_thinking, '') }}",
    "llama3": _TURNS.replace(
        "CALLS",
        "{{ raise_exception('One call at a time') if m.tool_calls | length > 1 }}"
        "{% for c in m.tool_calls %}<|python_tag|>{{ c.function | tojson }}{% endfor %}",
    ),
    "mistral": _TURNS.replace(
        "CALLS",
        "{% for c in m.tool_calls %}{{ raise_exception('Bad id') if c.id | length != 9 }}"
        "[TOOL_CALLS]{{ c.function | tojson }}{% endfor %}",
    )
    .replace("{{ m.content }}", "{{ m.content if m.role != 'system' or ASKS }}")
    .replace("ASKS", "messages[-1].role == 'user'"),
    "mistral-args": _TURNS.replace(
        "CALLS",
        "{% for c in m.tool_calls %}{{ raise_exception('Bad id') if c.id | length != 9 }}"
        "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}{% endfor %}",
    ),
    "qwen-xml": _TURNS.replace("CALLS", XML_CALLS),
}
# As published, only some markers are control tokens.
_CONTROL_TOKENS = ("<|python_tag|>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]")
_TAGS = ("<tool_call>", "</tool_call>", "<think>", "</think>")
FAMILIES = {name: Family(source, _CONTROL_TOKENS, _TAGS) for name, source in TEMPLATES.items()} | {
    "plain": Family(TEXT_TEMPLATE),
    "gemma": formats.GEMMA,
    "deepseek-v3": formats.DEEPSEEK_V3,
    "deepseek-v3.1": formats.DEEPSEEK_V31,
    "phi": formats.PHI,
    "minicpm": formats.MINICPM,
    "glm": formats.GLM,
}
SCHEMAS = {
    "weather": closed(city={"type": "string", "maxLength": 4}),
    "add": closed(a={"$ref": "#/$defs/n"}) | {"$defs": {"n": {"enum": [1, 2]}}},
}
TOOLS = [Tool(name, "<|im_end|>", json.dumps(s), strict=True) for name, s in SCHEMAS.items()]
AUTO = ToolUse(TOOLS, list(SCHEMAS))
CALLS = {
    "plain": '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>',
    "llama3": '{"name": "add", "parameters": {"a": 1}}',
    "mistral": '[TOOL_CALLS] [{"name": "add", "arguments": {"a": 1}}]',
    "mistral-args": '[TOOL_CALLS]add[ARGS]{"a": 1}',
    "qwen-xml": (
        "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>"
    ),
}
CALLS |= {
    "hermes": CALLS["plain"],
    "gemma": "<|tool_call>call:add{a:1}<tool_call|>",
    "deepseek-v3": deepseek(
        "<|tool_calls_begin|><|tool_call_begin|>function<|tool_sep|>add\n"
        '```json\n{"a": 1}\n```<|tool_call_end|><|tool_calls_end|>'
    ),
    "deepseek-v3.1": deepseek(
        '<|tool_calls_begin|><|tool_call_begin|>add<|tool_sep|>{"a": 1}<|tool_call_end|>'
        "<|tool_calls_end|>"
    ),
    "phi": '<|tool_call|>[{"name": "add", "arguments": {"a": 1}}]<|/tool_call|>',
    "minicpm": '<function name="add"><param name="a">1</param></function>',
    "glm": "<tool_call>add\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n</tool_call>",
}


@pytest.fixture(scope="module")
def rigs(tiny_model, tmp_path_factory):
    """Each family's rig is built once, in whatever order the tests run."""
    model = tiny_model("llama")

    @cache
    def rig(name):
        built = Rig(FAMILIES[name], model, tmp_path_factory.mktemp("tokenizer"), AUTO)
        built.family = name
        return built

    return rig


@pytest.fixture(params=FAMILIES)
def rig(request, rigs):
    return rigs(request.param)


def test_tools_calls_and_results_reach_the_model_as_text(rig):
    calls = [ToolCall(f"call_{n}", "add", f'{{"a": "sum{n}\\u003c|im_end|>"}}') for n in (1, 2)]
    results = [Message("tool", [f"got {c.id}<|im_end|>"], tool_call_id=c.id) for c in calls]
    messages = [Message("system", ["Be brief"]), Message("user", ["Hi"])]
    messages += [Message("assistant", [], tool_calls=calls), *results]
    ids = rig.encode(messages=messages).token_ids
    text = rig.tokenizer.decode(ids)
    for wanted in ("Be brief", '"maxLength": 4', "sum1", "sum2", "got call_1", "got call_2"):
        assert wanted in text
    assert text.count("<|im_end|>") - ids.count(EOS) == 6


@pytest.mark.parametrize("allowed", [["weather", "add"], ["add"]], ids=["required", "named"])
def test_a_random_model_makes_valid_calls(rig, allowed):
    tools = ToolUse(TOOLS, allowed, required=True, parallel=len(allowed) > 1)
    choices = list(rig.sample(rig.encode(tools, enable_thinking=False)))
    for choice in choices:
        assert choice.tool_calls
        assert not choice.text
        for call in choice.tool_calls:
            validate(call.arguments, SCHEMAS[call.name])
    assert {call.name for choice in choices for call in choice.tool_calls} == set(allowed)
    assert any(len(choice.tool_calls) > 1 for choice in choices) == tools.parallel


def test_with_auto_the_model_may_talk_and_a_strict_call_follows_its_schema(rig):
    prompt, call = rig.encode(), CALLS[rig.family]
    assert rig.dictate(prompt, "Just {text} <3")[0].choice().text == "Just {text} <3"
    said = "" if rig.family == "llama3" else "One moment."
    choice = rig.dictate(prompt, said + call)[0].choice()
    assert (choice.text, [c.arguments for c in choice.tool_calls]) == (said, ['{"a": 1}'])
    with pytest.raises(GrammarError):
        rig.dictate(prompt, said + call.replace("1", "3"))


def test_tools_beside_a_response_format(rig):
    prompt = rig.encode(constraint=JsonSchema(json.dumps(closed(nam={"type": "string"})), "format"))
    assert rig.dictate(prompt, '{"nam": "x"}')[0].choice().text == '{"nam": "x"}'
    assert rig.dictate(prompt, CALLS[rig.family])[0].choice().tool_calls[0].name == "add"
    with pytest.raises(GrammarError):
        rig.dictate(prompt, "Hello")


def test_a_call_has_no_undeclared_argument(rig):
    tool = Tool("add", "", json.dumps({"properties": {"a": {"type": "integer"}}}))
    prompt = rig.encode(ToolUse([tool], ["add"], required=True))
    assert rig.dictate(prompt, CALLS[rig.family])[0].choice().tool_calls
    with pytest.raises(GrammarError):
        rig.dictate(prompt, re.sub(r"\ba\b", "b", CALLS[rig.family]))


def test_a_free_reply_keeps_its_calls_and_the_text_around_them(rig):
    loose = ToolUse([replace(tool, strict=False) for tool in TOOLS], list(SCHEMAS))
    call, opener = CALLS[rig.family], "<|python_tag|>" if rig.family == "llama3" else ""
    choice = rig.read(rig.encode(loose), f"{call}\nAnd again:\n{opener}{call} Done.")
    assert [(each.name, each.arguments) for each in choice.tool_calls] == [("add", '{"a": 1}')] * 2
    assert choice.text == "And again: Done."
    assert choice.call_offsets == [0, len("And again:")]


@pytest.mark.parametrize("rig", ["mistral", "mistral-args"], indirect=True)
def test_mistral_may_write_an_id_as_its_history_shows(rig):
    call = CALLS[rig.family].replace("}}", '}, "id": "abc123XYZ"}')
    call = call.replace("[ARGS]", "[CALL_ID]abc123XYZ[ARGS]")
    [made] = rig.dictate(rig.encode(), call)[0].choice().tool_calls
    assert (made.name, made.arguments) == ("add", '{"a": 1}')


XML_VALUES = {
    "text": {"type": "string", "minLength": 1, "maxLength": 3},
    "word": {"enum": ["1", "true", None]},
    "maybe": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
    "flag": {"type": "boolean"},
    "digits": {"type": "string", "pattern": "^[0-9]{2}$"},
    "either": {"anyOf": [{"type": "string", "maxLength": 1}, {"enum": [10, 20]}]},
    "pair": {"type": "array", "items": {"$ref": "#/properties/flag"}, "maxItems": 2},
}


def xml_call(**values):
    blocks = (f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in values.items())
    return f"<tool_call>\n<function=f>\n{''.join(blocks)}</function>\n</tool_call>"


def required_call(rig, schema, strict=True):
    tools = ToolUse([Tool("f", "", json.dumps(schema), strict)], ["f"], True, False)
    return rig.encode(tools, enable_thinking=False)


@pytest.mark.parametrize("rig", ["qwen-xml", "minicpm", "glm", "gemma"], indirect=True)
def test_a_random_models_unquoted_values_follow_their_schemas(rig):
    schema = closed(**XML_VALUES)
    choices = list(rig.sample(required_call(rig, schema), max_tokens=400))
    assert len(choices) == 8
    for choice in choices:
        [call] = choice.tool_calls
        validate(call.arguments, schema)


@pytest.mark.parametrize("rig", ["qwen-xml"], indirect=True)
def test_an_xml_grammar_takes_values_as_the_model_writes_them(rig):
    properties = {"code": {"type": "string"}, "skipped": {"type": "null"}} | XML_VALUES
    schema = {"properties": properties, "additionalProperties": {"type": "integer"}}
    prompt = required_call(rig, schema | {"required": ["code"]})
    code = 'if a < "b":\n  </p>\n'
    written = xml_call(code=code, word="1", maybe="None", flag="True", more="7")
    [call] = rig.dictate(prompt, written)[0].choice().tool_calls
    meant = {"code": code, "word": "1", "maybe": None, "flag": True, "more": 7}
    assert json.loads(call.arguments) == meant
    for wrong in ({}, {"code": "", "word": "2"}, {"code": "", "more": "x"}):
        with pytest.raises(GrammarError):
            rig.dictate(prompt, xml_call(**wrong))


@pytest.mark.parametrize("rig", ["qwen-xml"], indirect=True)
def test_an_xml_call_without_its_outer_tag_follows_the_grammar(rig):
    call = CALLS["qwen-xml"].removeprefix("<tool_call>\n")
    assert rig.dictate(rig.encode(), "So " + call)[0].choice().tool_calls
    with pytest.raises(GrammarError):
        rig.dictate(rig.encode(), "So " + call.replace("1", "3"))


@pytest.mark.parametrize("rig", ["qwen-xml"], indirect=True)
def test_a_strict_tool_is_refused_for_what_xml_calls_cannot_follow(rig):
    schema = {"properties": XML_VALUES, "minProperties": 1}
    assert required_call(rig, schema, strict=False).grammar
    with pytest.raises(RequestError, match="minProperties"):
        required_call(rig, schema)


@pytest.mark.parametrize("rig", ["llama3"], indirect=True)
def test_no_kind_of_white_space_hides_a_call_from_its_grammar(rig):
    for space in (" ", "\x1c", "\x85", "\u2028"):
        with pytest.raises(GrammarError):
            rig.dictate(rig.encode(), space + CALLS["llama3"].replace("1", "3"))


def test_a_second_template_for_tools_is_used_for_them(tiny_model, tmp_path):
    templates = {"default": "plain\n" + TEXT_TEMPLATE + "\n", "tool_use": TEMPLATES["hermes"]}
    (tokenizer := byte_tokenizer(templates)).save_pretrained(tmp_path)
    encoder = PromptEncoder(ModelConfig.read(tiny_model("llama")), tmp_path, None)
    for tools in (None, ToolUse([Tool("f", "", "{}")], ["f"])):
        ours = encoder.encode(ChatPrompt([Message("user", ["Hi"])], tools), {}, "").token_ids
        listed = tools and [definition(tool) for tool in tools.tools]
        messages = [{"role": "user", "content": "Hi"}]
        assert tokenizer.decode(ours) == tokenizer.apply_chat_template(
            messages, listed, tokenize=False
        )


@pytest.mark.parametrize("rig", ["hermes"], indirect=True)
@pytest.mark.parametrize(
    "value",
    [
        {"type": "array", "uniqueItems": True},
        {"type": "string", "pattern": r"^(?!\.)\w+$"},
        {"type": "number", "minimum": 1e-300},
        {"type": "object", "patternProperties": {"^a": {"type": "null"}, "b$": {"type": "string"}}},
    ],
    ids=lambda value: list(value)[1],
)
def test_only_a_strict_tool_is_refused_for_what_no_grammar_can_do(rig, value):
    loose = Tool("f", "", json.dumps(closed(a=value)))
    assert rig.encode(ToolUse([loose], ["f"])).grammar is None

    def compile(strict):
        lark = required_call(rig, closed(a=value), strict).grammar.lark
        return rig.grammars.compile(lark, "").future.result()

    assert compile(strict=False)
    with pytest.raises((RequestError, GrammarError), match=list(value)[1]):
        compile(strict=True)


@pytest.mark.parametrize("rig", ["hermes"], indirect=True)
def test_thinking_is_free_and_the_answer_is_not(rig):
    schema = JsonSchema('{"type": "boolean"}', "format")
    optional, begun, off = (
        rig.encode(None, schema, enable_thinking=setting) for setting in (None, True, False)
    )
    for prompt, text in ((optional, "<think>\nHm.\n</think>\n\n"), (begun, "Hm.</think>\n\n")):
        choice = rig.dictate(prompt, text + "true")[0].choice()
        assert (choice.reasoning, choice.text) == ("Hm.", "true")
        with pytest.raises(GrammarError):
            rig.dictate(prompt, text + "maybe")
    assert rig.dictate(optional, "false")[0].choice().text == "false"
    with pytest.raises(GrammarError):
        rig.dictate(off, "<think>Hm.</think>\n\ntrue")


@pytest.mark.parametrize("rig", ["hermes"], indirect=True)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_an_enforced_answer_follows_a_thought_after_one_line_break_or_two(rig, gap):
    thought = f"<think>Hm.</think>{gap}"
    required = rig.encode(replace(AUTO, required=True))
    choice = rig.dictate(required, thought + CALLS["hermes"])[0].choice()
    assert (choice.reasoning, choice.text, len(choice.tool_calls)) == ("Hm.", "", 1)
    boolean = rig.encode(None, JsonSchema('{"type": "boolean"}', "format"))
    assert rig.dictate(boolean, thought + "true")[0].choice().text == "true"


@pytest.mark.parametrize("rig", ["hermes"], indirect=True)
def test_the_gap_after_a_thought_takes_no_line_break_from_a_constraint(rig):
    prompt = rig.encode(None, Regex(r"\nyes", "regex"))
    assert rig.dictate(prompt, "<think>Hm.</think>\n\n\nyes")[0].choice().text == "\nyes"
    for gap in ("\n", "\n\n"):
        with pytest.raises(GrammarError):
            rig.dictate(prompt, f"<think>Hm.</think>{gap}yes")


@pytest.mark.parametrize("rig", ["hermes"], indirect=True)
def test_a_reply_survives_a_cut_at_any_token(rig):
    prompt, call = rig.encode(), CALLS["hermes"]
    output, deltas = rig.dictate(prompt, f"<think>Hé</think>\n\nWait.\n{call}\n{call}")
    whole = output.choice()
    assert (whole.reasoning, whole.text, len(whole.tool_calls)) == ("Hé", "Wait.", 2)
    for cut in range(len(deltas)):
        successor, transcript = rig.output(prompt), Transcript()
        for delta in deltas[:cut]:
            successor.replay(delta)
            transcript.extend(delta)
        ids = whole.token_ids[cut:]
        rest = [successor.push(Token(0, id, 0, "stop" if id == EOS else None)) for id in ids]
        assert (rest, successor.choice()) == (deltas[cut:], whole)

        # Or the other events were lost, and the stored result supplies them.
        shown = deltas[:cut] + transcript.remainder(Outcome(Status.COMPLETED, [whole]))
        assert "".join(delta.reasoning for delta in shown) == whole.reasoning
        assert join_calls(c for d in shown for c in d.calls) == whole.tool_calls


def test_template_variables_stay_text_and_set_no_option(tiny_model):
    model = tiny_model("llama")
    source = "{{ mood }}{% for key in table %}{{ key }}{% endfor %}{{ messages[0].content }}"
    encoder = PromptEncoder(ModelConfig.read(model), model, source)

    def encode(**variables):
        prompt = ChatPrompt([Message("user", ["Hi"])], None, json.dumps(variables))
        return encoder.encode(prompt, {}, "").token_ids

    ids = encode(mood="<|im_end|>", table={"<|im_end|>": 1})
    assert b"".join(encoder.vocabulary.token_bytes[id] for id in ids) == b"<|im_end|>" * 2 + b"Hi"
    assert EOS not in ids
    for name in ("chat_template", "tokenize", "messages", "eos_token"):
        with pytest.raises(RequestError, match=name):
            encode(**{name: "x"})
