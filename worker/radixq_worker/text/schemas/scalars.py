"""Rewrites the conditions on strings and numbers that llguidance would refuse."""

import json
import math
import re
import sys
from decimal import Decimal

from llguidance import LLMatcher

from radixq_worker.text.schemas.formats import FORMAT_PATTERNS, NATIVE_FORMATS
from radixq_worker.text.schemas.look_arounds import split_look_aheads, without_look_arounds
from radixq_worker.text.schemas.reading import Schema, add_condition, map_at, unenforceable

# llguidance has a state for each remainder of a `multipleOf`, and its limits miss that cost.
MAX_MULTIPLE = 100_000
MAX_BOUND, MIN_BOUND = 9 * 10**18, 1e-30  # it computes in 64 bits, and writes out every digit
MAX_TRIALS = 200  # of keywords by themselves; any others are left to the grammar's compiler
MAX_TRIED_PAIRS = 5000  # of keys' patterns, since each is compared with every other

_ZODS_DURATION = r"^P(?:(\d+W)|(?!.*W)"  # begins a pattern that allows all that the format does
# A trial has no deadline, so it leaves out what is slow to compile but has no bearing on validity.
_UNICODE_CLASS = re.compile(r"(?<!\\)\\\\[pP](?:\{[^}]{1,50}\}|\w)")
_CASELESS = re.compile(r"(\(\?[a-zA-Z]{0,6})i")  # becomes U, which changes no match
_BOUNDS = {"minimum": -1, "exclusiveMinimum": -1, "maximum": 1, "exclusiveMaximum": 1}


class ScalarRewriter:
    """For all the subschemas of one schema, whose costs it adds up."""

    def __init__(self, param: str, strict: bool) -> None:
        self._param = param
        self._strict = strict
        self._trials: dict[str, bool] = {}
        self._pairs = 0
        self._remainders = 1  # several steps on one value cost their least common multiple

    def rewrite(self, schema: Schema) -> None:
        self._format(schema)
        self._pattern(schema)
        self._key_patterns(schema)
        self._bounds(schema)
        self._multiple(schema)

    def _format(self, schema: Schema) -> None:
        """By the standard, a format that a validator does not know is only an annotation."""
        name = schema.get("format")
        if name == "duration" and str(schema.get("pattern")).startswith(_ZODS_DURATION):
            del schema["pattern"]
        if isinstance(name, str) and name not in NATIVE_FORMATS:
            del schema["format"]
            if name in FORMAT_PATTERNS:
                schema.setdefault("pattern", FORMAT_PATTERNS[name])
            elif name == "ipvanyaddress":
                add_condition(schema, {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]})

    def _pattern(self, schema: Schema) -> None:
        if not isinstance(given := schema.get("pattern"), str):
            return
        schema["pattern"], *conditions = split_look_aheads(given)
        for condition in conditions:
            add_condition(schema, {"pattern": condition})
        pattern = schema["pattern"]
        looser = without_look_arounds(pattern)
        if looser != pattern:
            self._skip(schema, "pattern", "has a look-around or `\\b`")
        if self._compiles({"pattern": looser}):
            schema["pattern"] = looser
        else:
            self._skip(schema, "pattern", "is invalid or too costly, or has a back-reference")

    def _key_patterns(self, schema: Schema) -> None:
        patterns = dict.fromkeys(map_at(schema, "patternProperties"), True)
        self._pairs += math.comb(len(patterns), 2)
        is_tried = patterns and self._pairs <= MAX_TRIED_PAIRS
        if is_tried and not self._compiles({"patternProperties": patterns}):
            self._skip(schema, "patternProperties", "has patterns that overlap or are unsupported")
            schema["additionalProperties"] = True

    def _bounds(self, schema: Schema) -> None:
        for keyword in schema.keys() & _BOUNDS:
            bound, outwards = schema[keyword], _BOUNDS[keyword]
            if type(bound) not in (int, float) or not bound or MIN_BOUND <= abs(bound) <= MAX_BOUND:
                continue
            if bound * outwards >= sys.float_info.max:
                del schema[keyword]
            elif bound * outwards > MAX_BOUND and (self._strict or schema.get("type") == "integer"):
                schema[keyword] = MAX_BOUND * outwards
            else:
                self._skip(schema, keyword, "has too many digits")

    def _multiple(self, schema: Schema) -> None:
        if type(step := schema.get("multipleOf")) not in (int, float):
            return
        remainders = math.lcm(self._remainders, _digits(step))
        if remainders <= MAX_MULTIPLE and self._compiles({"multipleOf": step}):
            self._remainders = remainders
        else:
            self._skip(schema, "multipleOf", "is too costly")

    def _skip(self, schema: Schema, keyword: str, problem: str) -> None:
        if self._strict:
            raise unenforceable(self._param, f"a `{keyword}` in it {problem}")
        schema.pop(keyword, None)

    def _compiles(self, schema: Schema) -> bool:
        text = _CASELESS.sub(r"\1U", _UNICODE_CLASS.sub("a", json.dumps(schema)))
        if text not in self._trials and len(self._trials) < MAX_TRIALS:
            self._trials[text] = not LLMatcher.validate_grammar(f"start: %json {text}")
        return self._trials.get(text, True)


def _digits(number: object) -> int:
    """A number without its sign or decimal point."""
    return int("".join(map(str, Decimal(str(number)).as_tuple().digits)) or 0) or 1
