"""Throw-away servers on free loopback ports, for benchmarks and tests."""

from benchmarks.servers.haproxy import balancer
from benchmarks.servers.local import MissingProgram, free_port, locate
from benchmarks.servers.postgresql import PostgreSQL
from benchmarks.servers.rabbitmq import RabbitMQ
from benchmarks.servers.rabbitmq_cluster import RabbitMQCluster

__all__ = [
    "MissingProgram",
    "PostgreSQL",
    "RabbitMQ",
    "RabbitMQCluster",
    "balancer",
    "free_port",
    "locate",
]
