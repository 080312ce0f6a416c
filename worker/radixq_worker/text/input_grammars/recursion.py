r"""Writes a recursive grammar as rules that match its texts inside a JSON string.

llguidance's lexer never backs up. After `ab`, a lexeme that could go on with `\t` would take the
backslash of a `\n` that belongs to the next lexeme, and be stuck. So a lexeme always takes the
backslash that follows it, and the next one begins without it. Each symbol therefore has a rule for
each way in which it begins, and each way in which the text after it begins.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from radixq_worker.text.input_grammars.lexemes import (
    NOTHING_YET,
    Lexemes,
    Start,
    Starts,
    starts_of_both,
)
from radixq_worker.text.input_grammars.nodes import (
    Choice,
    InvalidGrammar,
    Name,
    Node,
    ParsedGrammar,
    Repeat,
    Series,
    Token,
)
from radixq_worker.text.lark_rules import Rules, literal

MAX_SYMBOLS = 20_000
_BACKSLASH = {Start.PLAIN: "", Start.ESCAPE: "\\"}

Production = tuple[int, ...]  # at most two symbols


def recursive_string(rules: Rules, grammar: ParsedGrammar) -> str:
    """The body of a rule for the string, with its quotes."""
    return _Symbols(rules, grammar).string()


class _Symbols:
    def __init__(self, rules: Rules, grammar: ParsedGrammar) -> None:
        self._rules = rules
        self._lexemes = Lexemes(rules, grammar.definitions, as_json=True)
        self._productions: list[list[Production]] = []
        self._tokens: dict[int, Node] = {}
        self._named = {name: self._new() for name in grammar.definitions if not name.isupper()}
        for name, symbol in self._named.items():
            self._productions[symbol].append((self._symbol(grammar.definitions[name]),))
        self._start = self._symbol(grammar.start)
        self._starts = self._find_starts()

    def string(self) -> str:
        names = {
            (symbol, start, after): self._rules.declare()
            for symbol in range(len(self._productions))
            for start in self._nonempty(symbol)
            for after in _BACKSLASH
        }
        for key, name in names.items():
            self._rules.define(name, " | ".join(self._options(names, *key)))
        quote = literal('"')
        strings = [
            " ".join([literal('"' + _BACKSLASH[start]), names[self._start, start, Start.PLAIN]])
            for start in self._nonempty(self._start)
        ]
        strings += [quote] if Start.EMPTY in self._starts[self._start] else []
        if not strings:
            raise InvalidGrammar("matches no text")
        return f"({' | '.join(strings)}) {quote}"

    def _options(
        self, names: dict[tuple[int, Start, Start], str], symbol: int, start: Start, after: Start
    ) -> Iterator[str]:
        """The ways in which a symbol matches some text."""
        if symbol in self._tokens:
            beginning = self._lexemes.beginning(self._tokens[symbol], start)
            yield self._rules.lexeme(f"{beginning} {literal(_BACKSLASH[after])}")
        for production in self._productions[symbol]:
            if len(production) == 2 and start in self._starts[production[0]]:
                first, second = production
                for middle in self._nonempty(second):
                    yield f"{names[first, start, middle]} {names[second, middle, after]}"
            for at, only in enumerate(production):
                others = production[:at] + production[at + 1 :]
                if start in self._starts[only] and all(
                    Start.EMPTY in self._starts[o] for o in others
                ):
                    yield names[only, start, after]

    def _nonempty(self, symbol: int) -> list[Start]:
        return [start for start in _BACKSLASH if start in self._starts[symbol]]

    def _find_starts(self) -> list[Starts]:
        starts: list[Starts] = [frozenset()] * len(self._productions)
        users = defaultdict(list)
        pending = []
        for symbol, productions in enumerate(self._productions):
            for production in productions:
                pending.append((symbol, production))
                for used in production:
                    users[used].append((symbol, production))
        for symbol, node in self._tokens.items():
            starts[symbol] = self._lexemes.starts(node)
        while pending:
            symbol, production = pending.pop()
            found = reduce(starts_of_both, (starts[each] for each in production), NOTHING_YET)
            if not found <= starts[symbol]:
                starts[symbol] |= found
                pending += users[symbol]
        return starts

    def _symbol(self, node: Node) -> int:
        match node:
            case Name(name):
                return self._named[name]
            case Series(items):
                return self._in_series([*map(self._symbol, items)])
            case Choice(options):
                return self._new(*((self._symbol(option),) for option in options))
            case Repeat(item, least, most):
                return self._repeated(self._symbol(item), least, most)
        assert isinstance(node, Token)
        self._tokens[symbol := self._new()] = node.item
        return symbol

    def _in_series(self, symbols: list[int]) -> int:
        if not symbols:
            return self._new(())
        return reduce(lambda first, second: self._new((first, second)), symbols)

    def _repeated(self, item: int, least: int, most: int | None) -> int:
        rest = self._new(())
        if most is None:
            self._productions[rest].append((rest, item))
        else:
            for _ in range(most - least):
                rest = self._new((), (item, rest))
        for _ in range(least):
            rest = self._new((item, rest))
        return rest

    def _new(self, *productions: Production) -> int:
        if len(self._productions) >= MAX_SYMBOLS:
            raise InvalidGrammar("is too costly; make it smaller or simpler")
        self._productions.append(list(productions))
        return len(self._productions) - 1
