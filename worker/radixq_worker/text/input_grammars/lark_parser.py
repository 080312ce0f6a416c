"""Parses Lark as llguidance reads it, less the extensions such as `%json` and control tokens."""

import graphlib
import json
import re
from collections import defaultdict
from typing import NoReturn

from radixq_worker.text.input_grammars.common import COMMON_TERMINALS
from radixq_worker.text.input_grammars.nodes import (
    OPERATORS,
    Character,
    Choice,
    InvalidGrammar,
    Name,
    Node,
    ParsedGrammar,
    Repeat,
    Series,
    Text,
    Token,
    choice,
    series,
)
from radixq_worker.text.input_grammars.regex_parser import caseless, parse_regex

_IGNORED = "%IGNORE"  # the terminal for all that `%ignore` names
_SPACE = re.compile(r"(?:[ \t\r]|(?:#|//).*)*+")
_BLANK = r"(?:\s|(?:#|//).*)*+"
_RULE, _TERMINAL = r"_?[a-z][\w-]*?(?=->|[^\w-]|\Z)", r"_?[A-Z][\w-]*?(?=->|[^\w-]|\Z)"
_STRING = r'"((?:\\.|[^"\\\n])*)"'
_COUNT = r" *(\d{1,10}) *"


def parse_lark(source: str) -> ParsedGrammar:
    return _Parser(source).parse()


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._definitions: dict[str, Node] = {}
        self._ignored: list[Node] = []
        self._uses: defaultdict[str, set[str]] = defaultdict(set)
        self._current = ""  # the name that is being defined

    def parse(self) -> ParsedGrammar:
        while not self._take(rf"{_BLANK}\Z"):
            self._take(_BLANK)
            self._statement()
            self._expect(r"\n|\Z")
        self._definitions[_IGNORED] = Choice(self._ignored) if self._ignored else Text("")
        if missing := {"start"}.union(*self._uses.values()) - self._definitions.keys():
            raise InvalidGrammar(f"does not define `{min(missing)}`")
        if name := _in_cycle({k: v for k, v in self._uses.items() if k.isupper()}):
            raise InvalidGrammar(f"defines the terminal `{name}` by itself")
        return ParsedGrammar(Name("start"), self._definitions, bool(_in_cycle(self._uses)))

    def _statement(self) -> None:
        if self._take("%ignore"):
            self._current = _IGNORED
            self._ignored.append(self._alternatives())
        elif self._take("%import"):
            self._import()
        else:
            self._current = self._expect(rf"[!?]*({_RULE}|{_TERMINAL})")[1]
            self._expect(":")
            self._define(self._current, self._alternatives())

    def _import(self) -> None:
        if one := self._take(rf"common\.({_TERMINAL})(?: *-> *({_TERMINAL}))?"):
            imported = [(one[1], one[2] or one[1])]
        else:
            listed = self._expect(r"common *\(([\w, ]+)\)")[1]
            imported = [(name, name) for name in re.findall(r"\w+", listed)]
        for name, alias in imported:
            if name not in COMMON_TERMINALS:
                raise InvalidGrammar(f"imports `common.{name}`, which does not exist")
            self._define(alias, parse_regex(COMMON_TERMINALS[name]))

    def _define(self, name: str, node: Node) -> None:
        if self._definitions.setdefault(name, node) is not node:
            raise InvalidGrammar(f"defines `{name}` twice")

    def _alternatives(self) -> Node:
        options: list[Node] = []
        while not options or self._take(rf"{_BLANK}\|"):
            items = []
            while not self._take(r"(?=[\n|)\]]|->|\Z)"):
                items.append(self._repeated(self._atom()))
            self._take(rf"-> *{_RULE}")  # an alias only names the tree's node
            options.append(series(items))
        return choice(options)

    def _repeated(self, node: Node) -> Node:
        if operator := self._take("[?*+]"):
            return Repeat(node, *OPERATORS[operator[0]])
        if counts := self._take(rf"~{_COUNT}(?:\.\.{_COUNT})?") or self._take(rf"\{{{_COUNT}()\}}"):
            return Repeat(node, int(counts[1]), int(counts[2] or counts[1]))
        if counts := self._take(rf"\{{(?:{_COUNT})?,(?:{_COUNT})?\}}"):
            return Repeat(node, int(counts[1] or 0), int(counts[2]) if counts[2] else None)
        return node

    def _atom(self) -> Node:
        if bracket := self._take(r"[(\[]"):
            node = self._alternatives()
            self._expect(r"\)" if bracket[0] == "(" else r"\]")
            return node if bracket[0] == "(" else Repeat(node, 0, 1)
        if self._current.isupper():
            return self._terminal()
        if rule := self._take(_RULE):
            return self._use(rule[0])
        return Series([Token(self._terminal()), Repeat(Token(Name(_IGNORED)), 0, None)])

    def _terminal(self) -> Node:
        if name := self._take(_TERMINAL):
            return self._use(name[0])
        if regex := self._take(r"/((?:\\.|[^/\\])+)/([imslux]*)"):
            return parse_regex(regex[1], regex[2])
        string = self._expect(rf"{_STRING}(?:(i)| *\.\. *{_STRING})?")
        text = self._unescaped(string[1])
        if string[3] is None:
            return caseless(text) if string[2] else Text(text)
        last = self._unescaped(string[3])
        if len(text) != 1 or len(last) != 1:
            self._fail()
        return Character(rf"[\x{{{ord(text):x}}}-\x{{{ord(last):x}}}]")

    def _use(self, name: str) -> Node:
        self._uses[self._current].add(name)
        return Name(name)

    def _unescaped(self, string: str) -> str:
        as_json = re.sub(r"\\.", lambda escape: escape[0].replace("x", "u00"), string)
        try:
            return str(json.loads(f'"{as_json}"', strict=False))
        except ValueError:
            self._fail()

    def _take(self, syntax: str) -> re.Match[str] | None:
        if space := _SPACE.match(self._source, self._at):
            self._at = space.end()
        if match := re.compile(syntax, re.ASCII).match(self._source, self._at):
            self._at = match.end()
        return match

    def _expect(self, syntax: str) -> re.Match[str]:
        return self._take(syntax) or self._fail()

    def _fail(self) -> NoReturn:
        line = self._source.count("\n", 0, self._at) + 1
        excerpt = self._source[self._at : self._at + 20].partition("\n")[0]
        place = f"at `{excerpt}`" if excerpt else "near the end"
        raise InvalidGrammar(f"has invalid or unsupported syntax in line {line}, {place}")


def _in_cycle(uses: dict[str, set[str]]) -> str | None:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return str(min(error.args[1]))
    return None
