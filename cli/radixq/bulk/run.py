"""A run from start to end: plan it, send what is missing, write the output and report."""

import os
from itertools import islice
from pathlib import Path

from radixq.api_client import ApiClient, StorageFull, Unavailable
from radixq.bulk.journal import Journal, Phase
from radixq.bulk.options import RunOptions
from radixq.bulk.progress import Display
from radixq.bulk.sender import Sender
from radixq.bulk.splitting import ask
from radixq.bulk.work import COMPLETED, Work
from radixq_shared.errors import CommandError

ERRORS_SHOWN = 5


def run(work: Work, options: RunOptions, api: ApiClient, display: Display) -> None:
    if options.retry_failed and not options.journal.exists():
        message = f"There is nothing to retry, because there is no {options.journal}."
        if not options.output.exists():
            raise CommandError(message)
        display.say(message)
        return
    with Journal.open(options.journal) as journal:
        limit = _plan(work, options, journal, display)
        try:
            Sender(work, journal, api, display, options.output.parent).run()
        except (Unavailable, StorageFull) as error:
            reason = str(error).removesuffix(".")
            raise CommandError(f"{reason}. Run the same command to pick the run up.") from error
        _write(work, journal, options.output)
        for number, error_message in journal.errors(ERRORS_SHOWN):
            display.say(f"{work.place(number)}: {error_message}")
        endings = journal.endings()
        has_failures = endings[COMPLETED] < endings.total()
        journal.enter(Phase.TRIED if limit else Phase.FINISHED)
        if not (work.keeps_answers or limit or has_failures):
            journal.discard()
    summary = f"{endings[COMPLETED]:,} of {endings.total():,} {work.noun} completed"
    if has_failures:
        others = ", ".join(
            f"{n:,} {ending}" for ending, n in endings.items() if ending != COMPLETED
        )
        raise CommandError(
            f"{summary} ({others}). Results are in {options.output}. "
            "Add --retry-failed to run the others again."
        )
    display.say(f"{summary}. Results are in {options.output}.")


def _plan(work: Work, options: RunOptions, journal: Journal, display: Display) -> int | None:
    """Note each row in the journal, and return the run's limit."""
    limit = options.limit or (journal.limit if options.retry_failed else None)
    rows = display.counting(islice(work.rows(), limit))
    if not (count := journal.read_rows((row.number, ask(work, row).digest) for row in rows)):
        raise CommandError(f"The input has no {work.noun}.")
    work.check_size(count)
    if options.retry_failed:
        journal.plan_retry(work.settings)
    else:
        is_spent = journal.phase == Phase.FINISHED and not work.keeps_answers
        journal.plan(work.settings, limit, fresh=options.fresh or is_spent)
    if known := journal.endings().total():
        display.say(f"{known:,} of {count:,} {work.noun} have results in {options.journal}.")
    return limit


def _write(work: Work, journal: Journal, output: Path) -> None:
    """Atomically, so that an interruption leaves the old output or the new."""
    output = output.resolve()
    draft = output.with_name(f".{output.name}.partial")
    try:
        work.write(draft, journal.count(), journal.results)
        if output.exists():
            draft.chmod(output.stat().st_mode)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)
