"""Writes the parts of a grammar that are not recursive as llguidance's lexemes."""

import json
from collections.abc import Mapping
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

from llguidance import LLMatcher, LLTokenizer, regex_to_lark

from radixq_worker.text.input_grammars.nodes import (
    Character,
    Choice,
    InvalidGrammar,
    Name,
    Node,
    Repeat,
    Series,
    Text,
    Token,
)
from radixq_worker.text.lark_rules import Rules, literal

MAX_CLASSES = 256  # each is compiled by itself
_ESCAPED = '"\\' + "".join(map(chr, range(0x20)))  # what a JSON string cannot hold as it is
_BYTES = LLTokenizer("byte")


class Start(Enum):
    """How a text can begin."""

    EMPTY = auto()
    PLAIN = auto()
    ESCAPE = auto()


Starts = frozenset[Start]
NOTHING_YET: Starts = frozenset({Start.EMPTY})


def starts_of_both(first: Starts, second: Starts) -> Starts:
    """For one text after another. No starts at all means that nothing matches."""
    if not second:
        return second
    return first - NOTHING_YET | second if Start.EMPTY in first else first


class _Class(NamedTuple):
    plain: str | None
    escapes: str | None  # without their backslash


class Lexemes:
    """Methods return expressions for use in a lexeme."""

    def __init__(self, rules: Rules, definitions: Mapping[str, Node], as_json: bool) -> None:
        """With `as_json`, they match a text as it is spelled inside a JSON string."""
        self._rules = rules
        self._definitions = definitions
        self._escaped = _ESCAPED if as_json else ""
        self._classes: dict[Character, _Class] = {}
        self._wholes: dict[Node, str] = {}
        self._starts: dict[Node, Starts] = {}
        self._beginnings: dict[tuple[Node, Start], str] = {}

    def whole(self, node: Node) -> str:
        if isinstance(node, Text):
            return literal(self._spelled(node.text))
        if node not in self._wholes:
            self._wholes[node] = self._rules.lexeme(self._whole(node))
        return self._wholes[node]

    def starts(self, node: Node) -> Starts:
        if node not in self._starts:
            self._starts[node] = self._find_starts(node)
        return self._starts[node]

    def beginning(self, node: Node, start: Start) -> str:
        """The texts that have this start, which is not `EMPTY`, less a leading backslash."""
        if (node, start) not in self._beginnings:
            self._beginnings[node, start] = self._rules.lexeme(self._beginning(node, start))
        return self._beginnings[node, start]

    def _whole(self, node: Node) -> str:
        match node:
            case Character():
                plain, escapes = self._class(node)
                return " | ".join(filter(None, [plain, escapes and rf'"\\" {escapes}']))
            case Series(items):
                return " ".join(map(self.whole, items)) or '""'
            case Choice(options):
                return " | ".join(map(self.whole, options))
            case Repeat(item, least, most):
                counts = f"{least},{'' if most is None else most}"
                return '""' if most == 0 else f"{self.whole(item)}{{{counts}}}"
        return self.whole(self._inside(node))

    def _find_starts(self, node: Node) -> Starts:
        match node:
            case Text("") | Repeat(most=0):
                return NOTHING_YET
            case Text(text):
                return frozenset({Start.ESCAPE if text[0] in self._escaped else Start.PLAIN})
            case Character():
                kinds = zip((Start.PLAIN, Start.ESCAPE), self._class(node), strict=True)
                return frozenset(start for start, expression in kinds if expression)
            case Series(items):
                return reduce(starts_of_both, map(self.starts, items), NOTHING_YET)
            case Choice(options):
                return frozenset().union(*map(self.starts, options))
            case Repeat(item, least):
                return self.starts(item) if least else self.starts(item) | NOTHING_YET
        return self.starts(self._inside(node))

    def _beginning(self, node: Node, start: Start) -> str:
        match node:
            case Text(text):
                return literal(self._spelled(text).removeprefix("\\"))
            case Character():
                plain, escapes = self._class(node)
                return str(plain if start is Start.PLAIN else escapes)
            case Series(items):
                beginnings, rest = list[str](), '""'
                for item in reversed(items):
                    if Start.EMPTY not in self.starts(item):
                        beginnings = []
                    if start in self.starts(item):
                        beginnings.append(f"{self.beginning(item, start)} {rest}")
                    rest = self._rules.lexeme(f"{self.whole(item)} {rest}")
                return " | ".join(beginnings)
            case Choice(options):
                fitting = (option for option in options if start in self.starts(option))
                return " | ".join(self.beginning(option, start) for option in fitting)
            case Repeat(item, least, most):
                others = Repeat(item, max(least - 1, 0), most and most - 1)
                return f"{self.beginning(item, start)} {self.whole(others)}"
        return self.beginning(self._inside(node), start)

    def _inside(self, node: Node) -> Node:
        assert isinstance(node, Name | Token)
        return self._definitions[node.name] if isinstance(node, Name) else node.item

    def _spelled(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1] if self._escaped else text

    def _class(self, character: Character) -> _Class:
        if character not in self._classes:
            if len(self._classes) >= MAX_CLASSES:
                raise InvalidGrammar(f"is too costly, with over {MAX_CLASSES} character classes")
            self._classes[character] = self._split(character)
        return self._classes[character]

    def _split(self, character: Character) -> _Class:
        regex, flags = regex_to_lark(character.regex, "d"), "i" * character.ignores_case
        # Folding case is slow, and no escaped character has one.
        matcher = LLMatcher(_BYTES, f"start: /{regex}/", log_level=0)
        mask = matcher.compute_logit_bias()
        if matcher.is_error():
            raise InvalidGrammar(f"has the invalid or empty class `{character.regex[:40]}`")
        first_bytes = {chr(byte) for byte in range(256) if mask[byte]}
        if not (escaped := sorted(first_bytes.intersection(self._escaped))):
            return _Class(f"/{regex}/{flags}", None)
        plain = rf'/[{regex}&&[^"\\\x00-\x1F]]/{flags}' if len(escaped) < len(first_bytes) else None
        escapes = " | ".join(literal(self._spelled(each)[1:]) for each in escaped)
        return _Class(plain, self._rules.lexeme(escapes))
