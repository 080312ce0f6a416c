"""A custom tool takes plain text. A model writes that as a function's one argument, `input`."""

import json
import re

from radixq_gateway.translation.constraints import json_text

PARAMETERS = json_text(
    {
        "type": "object",
        "properties": {"input": {"type": "string"}},
        "required": ["input"],
        "additionalProperties": False,
    }
)

_OPENING = re.compile(r'\s*\{\s*"input"\s*:\s*"')
_WHOLE_CHARACTERS = re.compile(r'(?:[^"\\]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')


def as_arguments(text: str) -> str:
    return json_text({"input": text})


class InputReader:
    """Reads the input out of arguments that arrive in pieces, which may end within an escape."""

    def __init__(self) -> None:
        self._unread = ""
        self._has_opened = False
        self._half = ""  # of a surrogate pair

    def read(self, arguments: str) -> str:
        self._unread += arguments
        if not self._has_opened:
            if not (opening := _OPENING.match(self._unread)):
                return ""
            self._has_opened, self._unread = True, self._unread[opening.end() :]
        whole = _WHOLE_CHARACTERS.match(self._unread)
        assert whole
        self._unread = self._unread[whole.end() :]
        text: str = self._half + json.loads(f'"{whole[0]}"', strict=False)
        waits = "\ud800" <= text[-1:] <= "\udbff" and not self._unread.startswith('"')
        text, self._half = (text[:-1], text[-1]) if waits else (text, "")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
