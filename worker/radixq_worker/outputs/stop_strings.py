"""Finding stop strings in text that arrives in pieces."""

from collections.abc import Sequence


class StopMatcher:
    """Delays text for as long as it could be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.matched: str | None = None
        self._stops = stops
        self._pending = ""

    def feed(self, text: str) -> str:
        """Return the text that is now safe to send."""
        text = self._pending + text
        # The match that ends first wins, so the result does not depend on how the text is split.
        matches = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if matches:
            end, start = min(matches)
            self.matched, self._pending = text[start:end], ""
            return text[:start]
        safe = min((_partial_match(text, stop) for stop in self._stops), default=len(text))
        self._pending = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        pending, self._pending = self._pending, ""
        return pending


def _partial_match(text: str, stop: str) -> int:
    """The start of the longest suffix of `text` that is a prefix of `stop`."""
    at = text.find(stop[0], max(len(text) - len(stop), 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
