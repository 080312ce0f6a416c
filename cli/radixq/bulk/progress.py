"""What a run says on stderr: a live bar on a terminal, and an occasional line anywhere else."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress

from radixq_shared.terminal import printable

T = TypeVar("T")

LINE_SECONDS = 30  # between lines, where there is no terminal
RATE_SECONDS = 600  # the rate is the average over this long


class Display:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Progress(BarColumn(), "{task.description}", console=self._console)
        self._task = self._bar.add_task("", total=None)
        self._samples: deque[tuple[float, int]] = deque()
        self._last_line = clock()

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def counting(self, rows: Iterable[T]) -> Iterator[T]:
        for count, row in enumerate(rows):
            if count % 100 == 0:
                self._show(f"Reading the input: {count:,}", 0, None)
            yield row

    def update(self, done: int, total: int) -> None:
        now, done, samples = self._clock(), min(done, total), self._samples
        samples.append((now, done))
        while len(samples) > 2 and samples[1][0] < now - RATE_SECONDS:
            samples.popleft()
        text, (then, done_then) = f"{done:,}/{total:,} ({done * 100 // total}%)", samples[0]
        if done > done_then and now > then:
            rate = (done - done_then) / (now - then)
            speed = f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
            text += f", {speed}, {timedelta(seconds=round((total - done) / rate))} left"
        self._show(text, done, total)

    def finish(self, total: int) -> None:
        self.update(total, total)
        self.close()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _show(self, text: str, done: int, total: int | None) -> None:
        if self._console.is_interactive:
            self._bar.update(self._task, description=text, completed=done, total=total)
            self._bar.start()
        elif self._clock() - self._last_line >= LINE_SECONDS:
            self._last_line = self._clock()
            self.say(text)
