"""Keeping a JSON value on one line, for every reader."""

# JSON allows these in a string, but readers such as Python's `splitlines` end a line at them.
_ESCAPES = {char.encode(): f"\\u{ord(char):04x}".encode() for char in "\x85\u2028\u2029"}


def escape_line_breaks(json: bytes) -> bytes:
    if not json.isascii():
        for raw, escaped in _ESCAPES.items():
            json = json.replace(raw, escaped)
    return json
