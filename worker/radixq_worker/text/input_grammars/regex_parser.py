"""Parses the structure of a regex in Rust's syntax. llguidance reads each character's class."""

import re

from radixq_worker.text.input_grammars.nodes import (
    OPERATORS,
    Character,
    InvalidGrammar,
    Node,
    Repeat,
    Text,
    choice,
    series,
)

_GROUP = re.compile(r"\((?:\?P?<\w+>|\?([a-zA-Z]*)(?:-([a-zA-Z]+))?([:)])|(?!\?))")
_REPEAT = re.compile(r"(?:([?*+])|\{(\d{1,10})(,(\d{1,10})?)?\})\??")
_ESCAPE = re.compile(r"\\(?:[pPxuU]\{[^}]*\}|[pP].|x.{2}|u.{4}|U.{8}|[^bB<>0-9Az])", re.DOTALL)
_CLASS_PIECE = re.compile(r"\\.|\[\^?\]?|.", re.DOTALL)
_START, _END = re.compile(r"\^|\\A"), re.compile(r"(?:\$|\\z)(?=\)*\Z)")
_END_OF_OPTION = re.compile(r"(?:\$|\\z)(?=\|)")


def parse_regex(pattern: str, flags: str = "") -> Node:
    return _Parser(pattern).parse(flags)


def caseless(text: str) -> Node:
    return series([_literal(character, {"i"}) for character in text])


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0

    def parse(self, flags: str) -> Node:
        node = self._alternatives(_checked(flags), is_first=True, is_outermost=True)
        if self._next:
            raise InvalidGrammar("has a regex with an unopened group")
        return node

    @property
    def _next(self) -> str:
        return self._pattern[self._at : self._at + 1]

    def _take(self, syntax: re.Pattern[str]) -> re.Match[str] | None:
        if match := syntax.match(self._pattern, self._at):
            self._at = match.end()
        return match

    def _take_anchor(self, at_start: bool, is_outermost: bool) -> bool:
        """The whole text must match anyway, so anchors at its ends say nothing."""
        anchors = [_END, *[_START] * at_start, *[_END_OF_OPTION] * is_outermost]
        return any(map(self._take, anchors))

    def _alternatives(self, flags: set[str], is_first: bool, is_outermost: bool = False) -> Node:
        options: list[list[Node]] = [[]]
        while self._next not in ("", ")"):
            at_start = is_first and not options[-1]
            if self._next == "|":
                self._at += 1
                options.append([])
            elif self._take_anchor(at_start, is_outermost):
                continue
            elif group := self._take(_GROUP):
                inside = (flags | _checked(group[1] or "")) - _checked(group[2] or "")
                if group[3] == ")":
                    flags = inside
                else:
                    options[-1].append(self._repeated(self._group(inside, at_start)))
            else:
                options[-1].append(self._repeated(self._character(flags)))
        return choice([*map(series, options)])

    def _group(self, flags: set[str], is_first: bool) -> Node:
        node = self._alternatives(flags, is_first)
        if not self._next:
            raise InvalidGrammar("has a regex with an unclosed group")
        self._at += 1
        return node

    def _repeated(self, node: Node) -> Node:
        while repeat := self._take(_REPEAT):
            operator, least, has_comma, most = repeat.groups()
            if operator:
                node = Repeat(node, *OPERATORS[operator])
            else:
                most = most if has_comma else least
                node = Repeat(node, int(least), int(most) if most else None)
        return node

    def _character(self, flags: set[str]) -> Node:
        start = self._at
        if self._next == "[":
            self._skip_class()
        elif not self._take(_ESCAPE):
            if (character := self._next) in "\\^$(?*+{":
                excerpt = self._pattern[start : start + 4]
                raise InvalidGrammar(
                    f"has a regex with invalid or unsupported syntax at `{excerpt}`"
                )
            self._at += 1
            if character == ".":
                return Character(r"[\s\S]" if "s" in flags else r"[^\n]")
            return _literal(character, flags)
        return Character(self._pattern[start : self._at], "i" in flags)

    def _skip_class(self) -> None:
        depth = 0
        while piece := self._take(_CLASS_PIECE):
            if not (depth := depth + piece[0].startswith("[") - (piece[0] == "]")):
                return
        raise InvalidGrammar("has a regex with an unclosed class")


def _literal(character: str, flags: set[str]) -> Node:
    has_case = "i" in flags and character.lower() != character.upper()
    return Character(character, ignores_case=True) if has_case else Text(character)


def _checked(flags: str) -> set[str]:
    if others := set(flags) - set("imsuU"):
        raise InvalidGrammar(f"has a regex with the unsupported flag `{min(others)}`")
    return set(flags)
