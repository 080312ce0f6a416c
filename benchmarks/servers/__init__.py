"""Throw-away servers on free loopback ports, for benchmarks and tests."""

from benchmarks.servers.haproxy import balancer
from benchmarks.servers.local import MissingProgram, free_port, locate
from benchmarks.servers.pgbouncer import PgBouncer
from benchmarks.servers.postgresql import PostgreSQL
from benchmarks.servers.postgresql_pair import PostgreSQLPair
from benchmarks.servers.rabbitmq import RabbitMQ
from benchmarks.servers.rabbitmq_cluster import RabbitMQCluster

__all__ = [
    "MissingProgram",
    "PgBouncer",
    "PostgreSQL",
    "PostgreSQLPair",
    "RabbitMQ",
    "RabbitMQCluster",
    "balancer",
    "free_port",
    "locate",
]
