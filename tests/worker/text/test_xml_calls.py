"""Qwen's XML calls: a value's type comes from the tool's schema, and its end from what follows."""

import json

import pytest

from radixq_shared.deltas import join_calls
from radixq_shared.jobs import Tool
from radixq_worker.outputs.reply_parser import ReplyParser
from radixq_worker.text.calls.registry import QWEN_XML
from radixq_worker.text.reply_format import ReplyFormat

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
DEFINITIONS = {"text": STRING, "loop": {"$ref": "#/$defs/loop"}}


def arguments(body, is_complete=False, **properties):
    """The same whether the reply comes whole or a character at a time."""
    tool = Tool("f", "", json.dumps({"properties": properties, "$defs": DEFINITIONS}))
    text, found = f"<tool_call>\n<function=f>\n{body}", []
    for pieces in ([text], list(text)):
        parser = ReplyParser(ReplyFormat(calls=QWEN_XML, tools={"f": tool}), "job")
        parts = [
            *(parser.feed(piece, False) for piece in pieces),
            parser.feed("", True, is_complete),
        ]
        assert not any(part.text for part in parts)
        found += join_calls(call for part in parts for call in part.calls)
    whole, in_pieces = found
    assert whole == in_pieces
    return json.loads(whole.arguments)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (STRING, "007", "007"),
        (STRING, "null", "null"),
        (STRING, '"a"', '"a"'),
        (STRING, "", ""),
        (STRING, '\n  a\\n "é"\n', '\n  a\\n "é"\n'),
        (STRING, "<a></parameter></function></a>", "<a></parameter></function></a>"),
        ({"$ref": "#/$defs/text"}, "5", "5"),
        ({"$ref": "#/$defs/loop"}, "5", 5),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"type": "string", "format": "date"}, "2024", "2024"),
        (STRING | {"x-order": 1, "nullable": True}, '"a"', '"a"'),
        (STRING | {"pattern": ".*"}, '"a\\n"', '"a\\n"'),
        ({"type": ["string", "null"]}, "5", "5"),
        ({"anyOf": [STRING, {"type": "null"}]}, "None", None),
        ({"anyOf": [STRING, INTEGER]}, "5", 5),
        ({"anyOf": [STRING, INTEGER]}, "true", "true"),
        (INTEGER, "12345678901234567890", 12345678901234567890),
        (INTEGER, "many", "many"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, "true", True),
        ({"type": "array"}, "['a', None]", ["a", None]),
        ({"type": "object"}, '{\n "a": [1.5]\n}', {"a": [1.5]}),
        ({}, "Paris", "Paris"),
        ({}, "[1]", [1]),
    ],
)
def test_a_value_has_the_type_of_its_parameter(schema, text, value):
    body = f"<parameter=a>\n{text}\n</parameter>\n</function>\n</tool_call>"
    assert json.dumps(arguments(body, a=schema)) == json.dumps({"a": value})


@pytest.mark.parametrize(
    "body",
    [
        "<parameter=a>x</parameter><parameter=b>1</parameter></function></tool_call>",
        "<parameter=a>\nx\n<parameter=b>\n1\n</function>\n</tool_call>",
        "<parameter=a>\nx\n</parameter>\n<parameter=b>\n1\n</parameter>\n</tool_call>",
        "<parameter=a>\nx\n</parameter>\n<parameter=b>\n1\n</parameter>\n</function>",
    ],
    ids=["one line", "open parameters", "open function", "open call"],
)
def test_a_model_may_be_careless_with_its_tags(body):
    assert arguments(body, a=STRING, b=INTEGER) == {"a": "x", "b": 1}


@pytest.mark.parametrize("body", ["<parameter=a>\nrm -r /tm", "<parameter=a>\nx\n</parameter>\n"])
def test_a_call_that_is_cut_short_does_not_pass_for_a_whole_one(body):
    with pytest.raises(json.JSONDecodeError):
        arguments(body, a=STRING)


def test_a_model_may_end_its_reply_after_a_parameter():
    assert arguments("<parameter=a>\nx\n</parameter>\n", is_complete=True, a=STRING) == {"a": "x"}
    with pytest.raises(json.JSONDecodeError):
        arguments("<parameter=a>\n1", is_complete=True, a=INTEGER)
