"""A process's log, from outside it."""

import json
import subprocess
import sys

FORGERY = 'a\n2030-01-01T00:00:00.000Z INFO Ended job_id=x\r\x1b[2J\u2028\x85" job_id="y'
PROGRAM = """
import logging, sys, warnings
from radixq_shared import logs
from radixq_shared.settings import LogSettings

format, level, text = sys.argv[1:]
logs.configure(LogSettings(log_format=format, log_level=level))
logging.getLogger("httpx").info("a URL with its password")
ours = logging.getLogger("radixq_gateway.x")
ours.debug("Detail")
ours.info("Said %s", text, extra=logs.about(job_id="job-1", attempt=2, model=text, batch_id=None))
warnings.warn(text)
raise ValueError(text)
"""


def log_of(format, level):
    command = [sys.executable, "-c", PROGRAM, format, level, FORGERY]
    return subprocess.run(command, capture_output=True).stderr.decode().splitlines()


def test_every_line_is_json_even_a_warning_and_the_last_exception():
    detail, said, warning, last = map(json.loads, log_of("json", "debug"))
    assert (detail["level"], detail["message"]) == ("debug", "Detail")
    assert (said["job_id"], said["attempt"], said["model"]) == ("job-1", 2, FORGERY)
    assert "batch_id" not in said
    assert FORGERY in warning["message"]
    assert last["exception"].endswith(f"ValueError: {FORGERY}")


def test_quoted_text_cannot_pass_for_a_line_or_a_field():
    lines = log_of("text", "info")
    assert all(line.isprintable() for line in lines)
    events = [line for line in lines if not line.startswith(" ")]
    assert [line.split()[1] for line in events] == ["INFO", "WARNING", "CRITICAL"]
    assert events[0].endswith(f" job_id=job-1 attempt=2 model={json.dumps(FORGERY)}")
    assert "  Traceback (most recent call last):" in lines


def test_a_level_silences_libraries_too():
    assert [json.loads(line)["level"] for line in log_of("json", "error")] == ["critical"]
