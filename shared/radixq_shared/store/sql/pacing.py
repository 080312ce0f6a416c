"""When the writer should rest, so that more writes share its next commit.

Unchecked, a loaded writer commits a few writes at a time without a pause, and spends on that the
processor time that the requests need. So it gets a share of the machine, and may save it up.
Every rest also delays the requests that wait, so with cores to spare the writer hardly rests.
"""

SHARE_OF_MACHINE = 0.025
MAX_SHARE_OF_CORE = 0.4  # the event loop needs the interpreter too
MAX_SAVED_SECONDS = 0.05
MAX_REST_SECONDS = 0.04


class Pacer:
    def __init__(self, cores: int) -> None:
        self._share = min(SHARE_OF_MACHINE * cores, MAX_SHARE_OF_CORE)
        self._saved = MAX_SAVED_SECONDS
        self._now = self._used = 0.0

    def rest(self, now: float, used: float) -> float:
        """For how long, given the time and all the processor time that the writer has used."""
        earned = self._share * (now - self._now) - (used - self._used)
        self._now, self._used = now, used
        # A debt that one rest cannot pay is forgiven, or it would outlast the load.
        most_debt = self._share * MAX_REST_SECONDS
        self._saved = min(max(self._saved + earned, -most_debt), MAX_SAVED_SECONDS)
        return max(-self._saved / self._share, 0)
