"""A regex or a Lark grammar as a tree. Nodes are compared by identity."""

from dataclasses import dataclass

MAX_REPEATS = 2**31 - 2  # llguidance's


class InvalidGrammar(Exception):
    """The message says what is wrong."""


@dataclass(frozen=True, eq=False)
class Text:
    text: str


@dataclass(frozen=True)
class Character:
    regex: str  # a class, or anything else that matches one character
    ignores_case: bool = False


@dataclass(frozen=True, eq=False)
class Series:
    items: list["Node"]


@dataclass(frozen=True, eq=False)
class Choice:
    options: list["Node"]


@dataclass(frozen=True, eq=False)
class Repeat:
    item: "Node"
    least: int
    most: int | None

    def __post_init__(self) -> None:
        if not self.least <= (MAX_REPEATS if self.most is None else self.most) <= MAX_REPEATS:
            raise InvalidGrammar("has a range of repeats that is reversed or too large")


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True, eq=False)
class Token:
    """A part of a rule that the lexer matches in one piece."""

    item: "Node"


Node = Text | Character | Series | Choice | Repeat | Name | Token

OPERATORS: dict[str, tuple[int, int | None]] = {"?": (0, 1), "*": (0, None), "+": (1, None)}


@dataclass(frozen=True)
class ParsedGrammar:
    start: Node
    definitions: dict[str, Node]
    is_recursive: bool = False


def series(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else Series(items)


def choice(options: list[Node]) -> Node:
    return options[0] if len(options) == 1 else Choice(options)
