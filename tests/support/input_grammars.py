"""Grammars for a tool's input, each with a check that owes nothing to ours, and a valid text."""

import json
import re

from radixq_shared.jobs import InputGrammar, Tool

PATCH = r"""
start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: add | update  // as in a coding agent's tool
add: "*** Add File: " name LF ("+" /(.*)/ LF)+ -> added
update: "*** Update File: " name LF (context | line)*
name: /(.+)/
context: ("@@" | "@@ " /(.+)/) LF
line: ("+" | "-" | " ") /(.*)/ LF

%import common.LF
"""
_PATCH = (
    r"\*\*\* Begin Patch\n(\*\*\* Add File: .+\n(\+.*\n)+"
    r"|\*\*\* Update File: .+\n((@@( .+)?|[-+ ].*)\n)*)+\*\*\* End Patch\n?"
)
# Each kind of lexeme can both end before an escape and go on with another.
LISTS = r"""
?start: value
value: list
     # a comment between options
     | STRING | "null"
list: "[" [value ("," value)~0..2] "]"
STRING: "\"" (/[^"\\\x00-\x1f]/ | "\\" ("\\" | "\x22" | "n")){,3} "\""
%import common (WS)
%ignore WS
"""
LINES = r"""
start: /[^0-9\n]*/ ("\n" start)? | "\t" "A".."C"+ "ok"i
"""
_REGEX = r'(?i)^(?:[\w"\\]{1,2}|\x01/\t)(?s:.)(?-i:n)[^a-y]?é$'


def _is_list(text):
    value = json.loads(text.replace("\f", " "))
    return not isinstance(value, list) or len(value) <= 3


GRAMMARS = {
    "patch": (
        InputGrammar("lark", PATCH),
        re.compile(_PATCH).fullmatch,
        '*** Begin Patch\n*** Add File: a\\b\n+\t"é" <p>\n+\n*** End Patch\n',
    ),
    "lists": (InputGrammar("lark", LISTS), _is_list, '[\n\t"a\\"",\n[] , "\\\\"]'),
    "lines": (
        InputGrammar("lark", LINES),
        re.compile("[^0-9]*").fullmatch,
        '\n"</parameter>\n\\\n\nn',
    ),
    "regex": (
        InputGrammar("regex", _REGEX),
        re.compile(_REGEX.replace(r"\w", r"\w\x80-\U0010ffff")).fullmatch,
        '"\\\nn\rÉ',
    ),
}


def custom_tool(grammar):
    parameters = {"properties": {"input": {"type": "string"}}, "required": ["input"]}
    return Tool("f", "", json.dumps(parameters), True, grammar)
