"""A tool's `input` as part of the grammar of a call."""

from collections.abc import Iterator
from contextlib import contextmanager

from radixq_shared.jobs import InputGrammar, Tool
from radixq_worker.text.input_grammars.lark_parser import parse_lark
from radixq_worker.text.input_grammars.lexemes import Lexemes
from radixq_worker.text.input_grammars.nodes import InvalidGrammar, ParsedGrammar
from radixq_worker.text.input_grammars.recursion import recursive_string
from radixq_worker.text.input_grammars.regex_parser import parse_regex
from radixq_worker.text.lark_rules import Rules
from radixq_worker.text.schemas.reading import unenforceable

INPUT = "input"


class ToolInput:
    """Raises `RequestError` if the grammar is invalid or too costly."""

    def __init__(self, tool: Tool, grammar: InputGrammar) -> None:
        self._name = tool.name
        with self._refusing():
            if grammar.syntax == "lark":
                self._grammar = parse_lark(grammar.definition)
            else:
                self._grammar = ParsedGrammar(parse_regex(grammar.definition), {})

    @property
    def needs_quotes(self) -> bool:
        """Only a single lexeme can be made to stop at a closing tag."""
        return self._grammar.is_recursive

    def json_string(self, rules: Rules) -> str:
        """A rule or a lexeme for the input as JSON."""
        with self._refusing():
            if self._grammar.is_recursive:
                return rules.add(recursive_string(rules, self._grammar))
            lexemes = Lexemes(rules, self._grammar.definitions, as_json=True)
            return rules.lexeme(rf'"\"" {lexemes.whole(self._grammar.start)} "\""')

    def plain_text(self, rules: Rules) -> str:
        """A lexeme for the input as it is, unless it `needs_quotes`."""
        with self._refusing():
            return Lexemes(rules, self._grammar.definitions, as_json=False).whole(
                self._grammar.start
            )

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (InvalidGrammar, RecursionError) as error:
            problem = error if isinstance(error, InvalidGrammar) else "is nested too deeply"
            raise unenforceable("tools", f"the grammar of `{self._name}` {problem}") from error
