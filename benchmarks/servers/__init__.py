"""Throw-away servers on free loopback ports, for benchmarks and tests."""

from benchmarks.servers.local import MissingProgram, free_port, locate
from benchmarks.servers.postgresql import PostgreSQL
from benchmarks.servers.rabbitmq import RabbitMQ

__all__ = ["MissingProgram", "PostgreSQL", "RabbitMQ", "free_port", "locate"]
