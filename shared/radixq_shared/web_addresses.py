"""Origins and root paths, from how people type them to how browsers send them."""

import re
from collections.abc import Iterable

ANY_ORIGIN = "*"

# The items of a list, with or without JSON's brackets and quotes. An IPv6 address keeps its own.
_ITEM = re.compile(r"""(?:(?<=//)\[[\da-f:]+\]|[^\s,"'\[\]])+""")
_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z\d+.-]*)://(?P<host>[\w.-]+|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?"
    r"(?P<path>[/?#].*)?"
)
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_SEGMENT = re.compile(r"(?!\.+$)[\w.~@-]+", re.ASCII)


def parse_origins(values: Iterable[str]) -> list[str]:
    """Each value is an origin, or a list of them."""
    return [_origin(item) for item in _ITEM.findall(" ".join(values).lower())]


def _origin(text: str) -> str:
    if text == ANY_ORIGIN:
        return text
    if not (match := _ORIGIN.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not an origin. Give a scheme, a whole host name and any port, "
            "such as http://localhost:5173, or * for all"
        )
    scheme, host, port = match["scheme"], match["host"].encode("idna").decode(), match["port"]
    origin = f"{scheme}://{host}"
    if port not in (None, _DEFAULT_PORTS.get(scheme)):
        origin += f":{port}"
    if (match["path"] or "").strip("/"):
        raise ValueError(f"An origin has no path. Give {origin}, which allows all of its pages")
    return origin


def parse_root_path(text: str) -> str:
    """With a slash before it and none after it, or empty for no root path."""
    segments = [segment for segment in text.strip().split("/") if segment]
    if not all(map(_SEGMENT.fullmatch, segments)):
        raise ValueError("Give only a path such as /llm, in letters, digits and _ . ~ @ -")
    return "".join(f"/{segment}" for segment in segments)
