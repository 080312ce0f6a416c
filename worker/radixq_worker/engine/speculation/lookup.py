"""N-gram lookup: where a sequence's last tokens have occurred before, draft what followed them.

There is no index to build or keep. A search is a vectorised scan of a few microseconds for each
thousand tokens, and a match is then followed without searching until it breaks.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radixq_worker.engine.plan import DRAFTED
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.scheduling.step import Drafts
from radixq_worker.engine.speculation.drafter import Odds, Offer

Text = NDArray[np.int64]  # token ids. A negative one, such as an image's key, is never drafted.

MAX_MATCH = 32  # a longer match is no better evidence
MAX_CANDIDATES = 128  # the latest occurrences of the last two tokens, in each text
MAX_PAUSE = 4  # tokens between searches, while they find nothing
# A match of this length is as likely to go on as to break.
EVEN_MATCH = 4
# The start of a prediction counts as a match of this length.
PREDICTION_MATCH = 8


@dataclass(slots=True)
class _Match:
    """The sequence's tokens up to `position` equal the text's up to `index`."""

    text: Text
    index: int
    position: int
    length: int


class Lookup:
    """A `Drafter`. It searches the request's prediction, the sequence's own tokens, and the text
    of its tenant's earlier requests. The longest match wins, and then the first of those texts."""

    def __init__(self, sequence: Sequence, earlier_text: Text) -> None:
        self._sequence = sequence
        self._prediction = np.array(sequence.request.prediction, np.int64)
        self._earlier = earlier_text
        self._match: _Match | None = None
        if len(self._prediction):
            self._match = _Match(self._prediction, 0, sequence.num_prompt_tokens, PREDICTION_MATCH)
        self._pause = self._next_search = 0

    def offer(self, limit: int, unsettled: list[int]) -> Offer | None:
        sequence = self._sequence
        self._match = match = self._followed() or self._search()
        if not match:
            return None
        # Pending tokens are taken to go on with the match, so the engine need not wait for them.
        pending = sequence.num_tokens - 1 - sequence.num_known
        ahead = self._continuation(match, pending + len(unsettled) + limit)
        pending += _num_agreeing(unsettled, ahead)
        if not (token_ids := ahead[pending : pending + limit]):
            return None
        drafts = Drafts(token_ids, is_predicted=match.text is self._prediction)
        return Offer(drafts, Odds(min(match.length, MAX_MATCH), EVEN_MATCH), pending)

    def _followed(self) -> _Match | None:
        """The last match, if the sequence has kept to it and its text goes on."""
        if not (match := self._match):
            return None
        end = self._sequence.num_known
        new = self._sequence.keys[match.position : end].tolist()
        index = match.index + len(new)
        if index >= len(match.text) or match.text[match.index : index].tolist() != new:
            return None
        return _Match(match.text, index, end, match.length + len(new))

    def _search(self) -> _Match | None:
        keys, end = self._sequence.keys, self._sequence.num_known
        if end < self._next_search or end < 2:
            return None
        suffix, best = keys[max(end - MAX_MATCH, 0) : end], None
        for text in (self._prediction, keys, self._earlier):
            index, length = longest_match(text[:end] if text is keys else text, suffix)
            if length > (best.length if best else 0):
                best = _Match(text, index, end, length)
        self._pause = 0 if best else min(self._pause + 1, MAX_PAUSE)
        self._next_search = end + self._pause
        return best

    def _continuation(self, match: _Match, count: int) -> list[int]:
        text, stops = match.text, self._sequence.request.stop_token_ids
        if text is self._sequence.keys:  # a match that reaches the sequence's end is a cycle
            cycle = text[match.index : min(match.index + count, match.position)].tolist()
            token_ids: list[int] = (cycle * -(-count // len(cycle)))[:count]
        else:
            token_ids = text[match.index : match.index + count].tolist()
        ends = (index for index, token in enumerate(token_ids) if token < 0 or token in stops)
        return token_ids[: next(ends, count)]


def _num_agreeing(drafts: list[int], token_ids: list[int]) -> int:
    """How many drafts will be accepted if these tokens come. A draft model's are taken to be."""
    pairs = enumerate(zip(drafts, token_ids, strict=False))
    return next((i for i, (draft, token) in pairs if draft not in (token, DRAFTED)), len(drafts))


def longest_match(text: Text, suffix: Text) -> tuple[int, int]:
    """Where the most of the suffix's last tokens, and at least two, end in the text with a token
    still to follow; and how many they are. The latest place wins a tie. `(0, 0)` if none."""
    if len(text) < 3:
        return 0, 0
    places = (text[1:-1] == suffix[-1]).nonzero()[0]
    ends = places[text[places] == suffix[-2]][: -MAX_CANDIDATES - 1 : -1] + 2
    if not len(ends):
        return 0, 0
    behind = ends[:, None] - np.arange(1, len(suffix) + 1)
    same = (text.take(behind, mode="clip") == suffix[::-1]) & (behind >= 0)
    lengths = same.cumprod(axis=1).sum(axis=1)
    best = lengths.argmax()
    return int(ends[best]), int(lengths[best])
