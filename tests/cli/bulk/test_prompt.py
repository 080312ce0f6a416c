import pytest

from radixq.bulk.prompt import Template
from radixq_shared.errors import CommandError

ROW = {"text": " {id} cafe\u0301 ", "id": "007", "Q1: Age": 3, "a": None, "Ab": "x", "aB": "y"}


def fill(text):
    template = Template(text)
    template.bind(list(ROW))
    return template.fill(list(ROW.values()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{text}, { ID }, {q1: age}, {a}, {aB}", "{id} café, 007, 3, , y"),
        ('Like {"a": {"b": {}}} or {...}: {id}', 'Like {"a": {"b": {}}} or {...}: 007'),
        ('{"id": {id}}', '{"id": 007}'),
        ('{{"a": {{id}}}} {{{id}}}', '{"a": {id}} {007}'),
        ("} {id} {", "} 007 {"),
    ],
)
def test_only_the_prompts_names_are_filled(text, expected):
    assert fill(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("{txet}", "no column `txet`"), ("{yes|no}", "double them"), ("{AB}", "several columns")],
)
def test_a_name_must_match_one_column(text, message):
    with pytest.raises(CommandError, match=message):
        fill(text)
