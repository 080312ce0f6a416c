"""Random JSON schemas, and a validator that owes nothing to llguidance."""

import json
from decimal import Decimal

import jsonschema
from hypothesis import strategies as st

_words = st.text('ab_"\\/ é中😀\n', max_size=4)
_constants = st.none() | st.booleans() | st.integers(-99, 99) | _words


def _range(kind, low, high):
    bounds = st.tuples(st.integers(0, 3), st.integers(0, 3))
    return bounds.map(lambda pair: {"type": kind, low: pair[0], high: sum(pair)})


_scalars = st.one_of(
    st.sampled_from(["null", "boolean", "integer", "number", "string"]).map(lambda t: {"type": t}),
    _range("integer", "minimum", "maximum"),
    _range("number", "minimum", "maximum"),
    _range("string", "minLength", "maxLength"),
    st.sampled_from([r"^[a-c]{2}-\d$", r'^("|\\)$']).map(
        lambda p: {"type": "string", "pattern": p}
    ),
    st.sampled_from(["uuid", "ipv4"]).map(lambda name: {"type": "string", "format": name}),
    st.lists(_constants, min_size=1, max_size=3).map(lambda values: {"enum": values}),
    st.just({"type": "integer", "multipleOf": 7, "exclusiveMinimum": -50, "maximum": 50}),
    st.just({"$ref": "#/$defs/list"}),
)
_LINKED_LIST = {
    "type": "object",
    "properties": {"next": {"anyOf": [{"$ref": "#/$defs/list"}, {"type": "null"}]}},
    "required": ["next"],
    "additionalProperties": False,
}


@st.composite
def _objects(draw, inner):
    properties = draw(st.dictionaries(_words, inner, min_size=1, max_size=3))
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if draw(st.booleans())],
        "additionalProperties": draw(st.just(False) | inner),
    }


def _containers(inner):
    arrays = st.tuples(_range("array", "minItems", "maxItems"), inner)
    return st.one_of(
        _objects(inner),
        arrays.map(lambda pair: pair[0] | {"items": pair[1]}),
        st.lists(inner, min_size=2, max_size=3).map(lambda options: {"anyOf": options}),
    )


schemas = _containers(st.recursive(_scalars, _containers, max_leaves=4)).map(
    lambda schema: schema | {"$defs": {"list": _LINKED_LIST}}
)


def closed(**properties):
    fields = {"properties": properties, "required": list(properties)}
    return {"type": "object", **fields, "additionalProperties": False}


def validate(text, schema):
    # Decimals, because a float would round 3.00000000000000000001 into its bounds.
    value = json.loads(text, parse_float=lambda digits: Decimal(_tame(digits)))
    jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())


def _tame(number):
    """Keep an exponent within what `Decimal` can hold."""
    mantissa, _, exponent = number.lower().partition("e")
    return f"{mantissa}e{max(min(int(exponent or 0), 999), -999)}"
