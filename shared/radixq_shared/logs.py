"""The log: a line for each event, with named fields, as text or as JSON.

    log.info("Started", extra=about(job_id=job.id, attempt=1))

Fields are passed, not inherited through a context: one job's callbacks start the next one's task.
"""

import json
import logging
import re
import sys
import time
from datetime import UTC, datetime
from types import TracebackType

from radixq_shared.settings import LogFormat, LogSettings
from radixq_shared.terminal import printable

_PACKAGES = ("radixq", "radixq_gateway", "radixq_shared", "radixq_worker")
_QUIETER = {
    "pika": logging.CRITICAL,  # the broker reports failures in one line
    "celery": logging.ERROR,  # it warns of an outage by traceback
    "python_multipart": logging.CRITICAL,  # its client is told
    "opentelemetry.baggage": logging.ERROR,  # these two warn by quoting a client's headers
    "opentelemetry.trace": logging.ERROR,
}
_needs_no_quotes = re.compile(r"[\w./:{}+-]+", re.ASCII).fullmatch
_COLOURS = {logging.WARNING: "33", logging.ERROR: "31", logging.CRITICAL: "31"}


def about(**fields: object) -> dict[str, object]:
    """A log call's `extra`. Fields that are None are left out."""
    return {"fields": {name: value for name, value in fields.items() if value is not None}}


def configure(settings: LogSettings) -> None:
    """Send the process's log to standard error, with its warnings and its last exception."""
    handler = logging.StreamHandler()
    if settings.log_format == LogFormat.JSON:
        handler.setFormatter(JsonFormatter())
    else:
        handler.setFormatter(TextFormatter(on_terminal=sys.stderr.isatty()))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Below a warning, libraries log URLs and the parameters of statements.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    for name, least in (dict.fromkeys(_PACKAGES, level) | _QUIETER).items():
        logging.getLogger(name).setLevel(least)
    logging.captureWarnings(True)
    sys.excepthook = _log_last_exception


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _timestamp(record),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **_fields(record),
            "logger": record.name,
            "pid": record.process,
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    """Only an event begins in the first column, so no text that it quotes can pass for another."""

    def __init__(self, on_terminal: bool) -> None:
        super().__init__()
        self._on_terminal = on_terminal

    def format(self, record: logging.LogRecord) -> str:
        message = printable(record.getMessage())
        fields = "".join([f" {name}={_quoted(value)}" for name, value in _fields(record).items()])
        if self._on_terminal:
            clock = time.strftime("%H:%M:%S", time.localtime(record.created))
            colour = _COLOURS.get(record.levelno, "0")
            line = f"\x1b[2m{clock}\x1b[0;{colour}m {message}\x1b[0;2m{fields}\x1b[0m"
        else:
            line = f"{_timestamp(record)} {record.levelname} {message}{fields}"
        traceback = self.formatException(record.exc_info).split("\n") if record.exc_info else ()
        return "\n  ".join([line, *map(printable, traceback)])


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return getattr(record, "fields", {})


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _quoted(value: object) -> str:
    text = str(value)
    return text if _needs_no_quotes(text) else json.dumps(text)


def _log_last_exception(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    logging.getLogger(__name__).critical("The process failed", exc_info=(kind, error, traceback))
