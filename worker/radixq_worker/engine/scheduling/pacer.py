"""Whose prompts a step computes first and, on a CPU, how much of them fits in its time.

A GPU's steps are short enough if their tokens are counted. On a CPU, a token late in a long prompt
costs several times as much as an early one, and an image as much as hundreds. So each step is
timed, and a flow's next chunk is sized by what its last one cost.
"""

from dataclasses import dataclass

from cachetools import LRUCache

from radixq_worker.engine.scheduling.sequence import Flow, Sequence

# What prompts may add to a step that others wait for, unless decoding alone takes longer.
PROMPT_SECONDS = 0.1
FIRST_CHUNK = 64  # tokens, until a flow has been timed
MIN_CHUNK = 16  # a chunk reads all the keys before it, so a smaller one saves little
MAX_FLOWS = 4096


@dataclass(slots=True)
class _Record:
    due: float = -1  # when the flow's next turn may begin
    token_seconds: float | None = None


class Pacer:
    """Flows take turns. One whose turn ran over rests for as long, while others have work.

    A sequence is *contested* if others wait for its chunks. If not, it gets the whole step.
    """

    def __init__(self, is_timed: bool) -> None:
        self.is_timed = is_timed
        self._records: LRUCache[Flow, _Record] = LRUCache(MAX_FLOWS)
        self._now = 0.0  # the sum of the steps' times
        self._decode_seconds = 0.0  # of the last step that had no prompt
        self._images_due = 0.0  # all images rest together, or tenants could take turns to stall
        # The rest describes the step that is being planned.
        self._tokens: dict[Flow, int] = {}
        self._planned_seconds = 0.0
        self._has_image = False

    def due(self, sequence: Sequence) -> float:
        """The earliest goes first."""
        return (self._records.get(sequence.flow) or _Record()).due

    def must_wait(self, sequence: Sequence, is_contested: bool) -> bool:
        """Whether to leave the sequence out of a step that has other work."""
        has_images = sequence.has_images_ahead
        if not is_contested:
            return has_images and self._has_image
        is_spent = self._has_image or self._planned_seconds >= self._allowance
        due = max(self.due(sequence), self._images_due) if has_images else self.due(sequence)
        is_resting = due > self._now + self._decode_seconds
        return is_spent or is_resting or (has_images and bool(self._tokens))

    def take(self, sequence: Sequence, amount: int, is_contested: bool) -> int:
        """Count the sequence's next chunk, of at most `amount` tokens, and return its size."""
        if is_contested:
            known = (self._records.get(sequence.flow) or _Record()).token_seconds
            token_seconds = known or self._allowance / FIRST_CHUNK
            affordable = round((self._allowance - self._planned_seconds) / token_seconds)
            if amount > (affordable := max(affordable, MIN_CHUNK)):
                amount, self._planned_seconds = affordable, self._allowance
            else:
                self._planned_seconds += amount * token_seconds
        if self.is_timed:
            amount = self._before_second_image(sequence, amount)
        self._tokens[sequence.flow] = self._tokens.get(sequence.flow, 0) + amount
        return amount

    def end_step(self, seconds: float) -> None:
        self._now += seconds
        if not self._tokens:
            self._decode_seconds = seconds
            return
        # The last step of decodes may have been a much larger one.
        prompt_seconds = max(seconds - self._decode_seconds, seconds / 4)
        overrun = max(prompt_seconds - self._allowance, 0) if self.is_timed else 0
        if self._has_image:
            self._images_due = self._now + overrun
        token_seconds = prompt_seconds / sum(self._tokens.values())
        for flow in self._tokens:
            record = self._records.setdefault(flow, _Record())
            record.due = self._now + overrun
            if not self._has_image:
                record.token_seconds = token_seconds
        self._tokens, self._planned_seconds, self._has_image = {}, 0.0, False

    @property
    def _allowance(self) -> float:
        return max(PROMPT_SECONDS, self._decode_seconds)

    def _before_second_image(self, sequence: Sequence, amount: int) -> int:
        """A CPU encodes one image or tile at a time, so a step gains nothing from more."""
        start = sequence.kv.num_computed
        offsets = [
            i.start - start for i in sequence.request.images if 0 <= i.start - start < amount
        ]
        self._has_image |= bool(offsets)
        return offsets[1] if len(offsets) > 1 else amount
