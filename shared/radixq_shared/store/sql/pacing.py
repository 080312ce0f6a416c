"""When the writer should rest, so that more writes share its next commit.

Unchecked, a loaded writer commits a few writes at a time without a pause, and spends on that the
processor time that the requests need. So it gets a share of a core, and can save it for bursts.
"""

SHARE = 0.05
MAX_SAVED_SECONDS = 0.05
MAX_REST_SECONDS = 0.04


class Pacer:
    def __init__(self) -> None:
        self._saved = MAX_SAVED_SECONDS
        self._now = self._used = 0.0

    def rest(self, now: float, used: float) -> float:
        """For how long, given the time and all the processor time that the writer has used."""
        earned = SHARE * (now - self._now) - (used - self._used)
        self._now, self._used = now, used
        # A debt that one rest cannot pay is forgiven, or it would outlast the load.
        self._saved = min(max(self._saved + earned, -SHARE * MAX_REST_SECONDS), MAX_SAVED_SECONDS)
        return max(-self._saved / SHARE, 0)
