"""Throw-away RabbitMQ and PostgreSQL servers, as fixtures."""

import os
import time
from contextlib import contextmanager

import pytest

from benchmarks.servers import MissingProgram, PostgreSQL, RabbitMQ, free_port, locate

__all__ = ["eventually", "find_program", "free_port"]


def eventually(check, seconds=20):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return result


@contextmanager
def required(missing=MissingProgram):
    """What a machine lacks skips a test, with the reason. In CI it fails the test."""
    try:
        yield
    except missing as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


def find_program(program, package, patterns=()):
    with required():
        return locate(program, package, patterns)


@pytest.fixture(scope="session")
def rabbitmq():
    with required(), RabbitMQ.running() as server:
        yield server


@pytest.fixture(scope="session")
def postgresql():
    with required(), PostgreSQL.running() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'radixq.db'}"
    return request.getfixturevalue("postgresql").new_database()
