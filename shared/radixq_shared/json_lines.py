"""Ways in which a file is not JSON Lines. Each spoils many lines, but gets only one error."""

import re

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_MAX_STRINGS = 100_000

# The first pattern that is found in a line, with its strings emptied, names the mistake.
_MISTAKES = {
    rb"^(\x1f\x8b|PK\x03\x04)": "is compressed, or is a spreadsheet",
    rb"^(\xff\xfe|\xfe\xff|.{0,3}\x00)": "is in UTF-16 or UTF-32, and not in UTF-8",
    rb"^\[\s*([{\]]|$)": "is a JSON array, which `jq -c '.[]'` would convert",
    rb"^(```|~~~)": "has Markdown code fences",
    rb"(^|\}[\s,]*+)(#|//|/\*)": "has comments",
    rb"\},?[ \t]*+\r": "has carriage returns between its lines, and no line feeds",
    rb"\}\s*+,$": "has a comma after a request",
    rb",\s*+[}\]]": "has a trailing comma before a `}` or `]`",
    rb"^\{\s*+'": "has strings in single quotes, as Python prints them",
    rb"^\{.*\}(\s|\\r|\\n)*+\{": "has several requests on one line",
    rb"^\{$": "has a request on several lines, which `jq -c .` would join",
    rb"^\{.*[,{\[]$": "has a request that is cut short, or that is on several lines",
}


def layout_mistake(line: bytes) -> str | None:
    """What a line that holds no JSON object shows about its whole file."""
    outline = _STRING.sub(b'""', line.strip(), _MAX_STRINGS)
    for pattern, mistake in _MISTAKES.items():
        if re.search(pattern, outline):
            return (
                f"The file {mistake}. It must be JSON Lines: "
                "one JSON object on each line, and nothing else."
            )
    return None
