"""Telling the client and the log which of a request's fields had no effect."""

from collections.abc import Sequence
from urllib.parse import quote

from starlette.requests import Request

from radixq_gateway.observability.middleware import note

HEADER = b"x-radixq-ignored"
MAX_HEADER_LENGTH = 1500  # nginx fails a response whose headers pass 4 kB


def report_ignored(request: Request, names: Sequence[str]) -> None:
    """Add to the response's header. It may be called more than once."""
    if names:
        ignored = request.scope.setdefault("ignored", [])
        ignored += names
        listed = list_ignored(ignored)
        request.scope["response_headers"][HEADER] = listed.encode()
        note(request, ignored=listed)


def list_ignored(names: Sequence[str]) -> str:
    unique, length = dict.fromkeys(names), 0
    shown: list[str] = []
    for name in unique:
        escaped = quote(name, safe="[]")
        if (length := length + len(escaped) + 2) > MAX_HEADER_LENGTH:
            return ", ".join([*shown, f"+{len(unique) - len(shown)} more"])
        shown.append(escaped)
    return ", ".join(shown)
