"""Schemas as Pydantic and Zod write them: what their grammars allow, skip and refuse."""

import datetime
import enum
import json
import pathlib
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from pydantic import BaseModel, Field

from radixq_shared.errors import RequestError
from radixq_shared.jobs import JsonSchema
from radixq_worker.inputs.grammar import grammar_for
from radixq_worker.text.reply_format import ReplyFormat
from tests.support.sampling import accepts, matcher_of, samples


def lark(schema, strict=True):
    return grammar_for(JsonSchema(json.dumps(schema), "f", strict), None, ReplyFormat(), {}).lark


def allowed(schema, values, strict=True):
    return [value for value in values if accepts(lark(schema, strict), json.dumps(value))]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Leaf(BaseModel):
    kind: Literal["leaf"] = "leaf"


class Branch(BaseModel):
    kind: Literal["branch"] = "branch"
    child: Annotated["Leaf | Branch", Field(discriminator="kind", deprecated=True)]


class Flower(BaseModel):
    kind: Literal["flower"] = "flower"
    state: Literal["open"] = "open"


class Bud(Flower):
    state: Literal["closed"] = "closed"


Blossom = Annotated[Flower | Bud, Field(discriminator="state")]
PYDANTIC_TYPES = {
    "a tagged union in another": Annotated[Leaf | Blossom, Field(discriminator="kind")],
    "dates as keys": dict[datetime.date, bool],
    "a recursive tagged union": Branch,
    "a path": pathlib.Path,
    "a UUID4": pydantic.UUID4,
    "an address": pydantic.IPvAnyAddress,
    "a secret": pydantic.SecretStr,
    "a 64-bit integer": Annotated[int, Field(ge=-(2**63), lt=2**63)],
    "a step": Annotated[int, Field(multiple_of=7, ge=10)],
    "keys from an enum": dict[Colour, Leaf],
    "keys with a pattern": dict[Annotated[str, Field(pattern=r"^k\d$")], bool],
    "short keys": dict[Annotated[str, Field(max_length=2)], bool],
    "a set of one": Annotated[set[Colour], Field(max_length=1)],
}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("name", PYDANTIC_TYPES)
def test_pydantic_accepts_whatever_the_grammar_allows(name, strict):
    model = pydantic.create_model("Answer", value=(PYDANTIC_TYPES[name], ...))
    texts = list(samples(lark(model.model_json_schema(), strict), 10))
    assert len(texts) > 5
    for text in texts:
        model.model_validate_json(text, extra="forbid")


def text_like(pattern, **others):
    return {"type": "string", "pattern": pattern, **others}


def shape(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


NULL = {"type": "null"}
SAFE = 2**53 - 1
# Each has values that are valid, and values that are not.
EXACT = {
    "a record": (
        {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": NULL},
        [{"any": None}, {"any": 1}],
    ),
    "a safe integer": ({"type": "integer", "minimum": -SAFE, "maximum": SAFE}, [SAFE, SAFE + 9]),
    "a float64": ({"type": "number", "maximum": 1.7976931348623157e308}, [6e23, "6"]),
    "an optional": ({"anyOf": [{"not": {}}, NULL]}, [None, 1]),
    "a named pattern": (text_like("^a", format="starts_with"), ["ab", "b"]),
    "an email": (
        text_like(r"^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+\.[a-z]{2,}$", format="email"),
        ["a.b@c.de", ".a@c.de", "a..b@c.de"],
    ),
    "a decimal": (text_like(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"), ["-1.5", "-.", ""]),
    "keys from literals": (
        {"propertyNames": {"anyOf": [{"type": "string", "const": "a"}, {"enum": ["b", "c"]}]}},
        [{"a": 1, "c": 1}, {"d": 1}],
    ),
    "many patterns of keys": (
        {"patternProperties": {f"^{letter}": NULL for letter in "abcdefghijkl"}},
        [{"k": None}, {"k": 1}],
    ),
    "one key at least": (shape(a=NULL, b=NULL) | {"minProperties": 1}, [{"b": None}, {}]),
    "a look-ahead": (text_like(r"^(?=.*\d)(?=.{2,3}$)(a|\d)+$"), ["a1", "aa", "a111", "b1"]),
    "a lone `then`": ({"type": "null", "then": False, "uniqueItems": False}, [None, 1]),
}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("name", EXACT)
def test_what_can_be_enforced_is_enforced(name, strict):
    schema, values = EXACT[name]
    valid = [*filter(jsonschema.Draft202012Validator(schema).is_valid, values)]
    assert allowed(schema, values, strict) == valid == values[:1]


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("places", "options"),
    [
        (2, r"\d{0,2}|(?=[\d.]{1,5}0*$)\d{0,2}\.\d{0,2}0*$"),
        (None, r"\d{0,4}|(?=[\d.]{1,5}0*$)\d*\.\d*0*$"),
    ],
)
def test_a_decimal_keeps_to_its_digits(places, options, strict):
    """The patterns are those of Pydantic 2.12."""
    schema = text_like(rf"^(?!^[-+.]*$)[+-]?0*(?:{options})")
    valid = ["-12.34", "0", "007", ".5", "1.2500"]
    assert allowed(schema, [*valid, "12345", "1.2345", "1x", "", "-."], strict) == valid
    kind = Annotated[Decimal, Field(max_digits=4, decimal_places=places)]
    for text in samples(lark(schema, strict), 20):
        pydantic.TypeAdapter(kind).validate_json(text)


@pytest.mark.parametrize(
    ("keyword", "schema", "valid", "invalid"),
    [
        ("pattern", text_like(r"^(?!ab)[a-c]+\b$"), "cc", "d"),
        ("pattern", text_like(r"^(.)\1$", maxLength=2), "aa", "aaa"),
        ("pattern", text_like(r"^(?=a)a|^b$"), "b", "c"),
        ("uniqueItems", {"items": NULL, "uniqueItems": True}, [None], [1]),
        ("not", {"type": "integer", "not": {"const": 1}}, 2, "2"),
        ("oneOf", {"oneOf": [shape("a", a=NULL), shape(b=NULL)]}, {"b": None}, {"c": 1}),
        ("if", shape(a=NULL) | {"if": shape("a"), "then": shape("b")}, {"b": 1}, {"c": 1}),
        ("if", shape(b=NULL) | {"if": shape(a=NULL), "then": shape("b")}, {"a": 1}, {"c": 1}),
        ("dependencies", shape() | {"dependencies": {"a": shape(b=NULL)}}, {"b": 1}, {"c": 1}),
        ("min", shape(a=NULL, b=NULL) | {"minProperties": 2}, {"a": None, "b": None}, {"c": 1}),
        (
            "patternProperties",
            {"type": "object", "patternProperties": {"^" + "a" * n: NULL for n in range(9)}},
            {"a": None},
            1,
        ),
        ("propertyNames", {"type": "object", "propertyNames": {"format": "email"}}, {"a": 1}, 1),
        ("multipleOf", {"type": "integer", "multipleOf": 999_983, "minimum": 0}, 999_983, -1),
        ("minimum", {"type": "number", "minimum": 1e-300, "maximum": 1}, 0.5, 2),
        ("propertyNames", {"type": "object", "propertyNames": {"not": {"const": ""}}}, {"a": 1}, 1),
    ],
)
def test_only_a_schema_that_is_not_strict_skips_a_keyword(keyword, schema, valid, invalid):
    assert allowed(schema, [valid, invalid], strict=False) == [valid]
    with pytest.raises((RequestError, AssertionError), match=rf'(`|\["|schema: ){keyword}'):
        matcher_of(lark(schema))


A, B, C = {"a": None}, {"b": None}, {"c": None}
BASE = {"$ref": "#/$defs/base"}
DEFS = {"$defs": {"base": shape(a=NULL)}}


@pytest.mark.parametrize(
    ("schema", "valid", "undeclared"),
    [
        (shape(x={"items": BASE}) | DEFS, [{"x": [A]}], [{"x": [B]}, B]),
        (shape(), [{}], [A]),
        (shape("b", a=NULL), [A | B], [A | B | C]),
        ({"anyOf": [shape(a=NULL), shape(b=NULL)]}, [A, B], [A | B]),
        ({"allOf": [BASE, shape(b=NULL)]} | DEFS, [A | B], [A | C]),
        (
            {"$ref": "#named", "$defs": {"x": shape("a", a=NULL) | {"$anchor": "named"}}}
            | shape(b=NULL),
            [A | B],
            [],
        ),
        (BASE | shape(b=NULL) | DEFS, [A | B], [A | C]),
        (shape(a=NULL) | {"anyOf": [shape("b"), shape("c")]}, [A | B, A | C], [B | {"d": 1}]),
        (
            shape(plain=BASE, more={"allOf": [BASE, shape(b=NULL)]}) | DEFS,
            [{"plain": A, "more": A | B}],
            [{"plain": A | B}],
        ),
        ({"allOf": [shape(x=shape(a=NULL)), shape(x=shape(b=NULL))]}, [{"x": A | B}], [{"x": C}]),
        ({"patternProperties": {"^[ab]$": NULL}}, [A | B], [C]),
        ({"type": "object"}, [A], []),
        (shape(a=NULL) | {"additionalProperties": shape(b=NULL)}, [{"x": B}], [{"x": C}]),
        ({"allOf": [BASE, {"additionalProperties": NULL}]} | DEFS, [A | C], []),
    ],
)
def test_only_declared_keys_are_written_unless_others_are_asked_for(schema, valid, undeclared):
    assert allowed(schema, valid + undeclared) == valid


KEYS = [f"key{n}" for n in range(2000)]


@pytest.mark.parametrize(
    ("user", "base"),
    [
        ({"allOf": [BASE, shape(own=NULL)]}, shape(**dict.fromkeys(KEYS, NULL))),
        ({"propertyNames": BASE}, {"enum": KEYS}),
        ({"oneOf": [BASE, shape("tag", tag={"const": 0})]}, shape("tag", tag={"enum": KEYS})),
    ],
    ids=["keys", "names", "tags"],
)
def test_references_that_multiply_are_refused(user, base):
    with pytest.raises(RequestError, match="too costly"):
        lark(shape(**dict.fromkeys(KEYS[:1000], user)) | {"$defs": {"base": base}})
