"""Delivery between processes: one interface, on RabbitMQ or in memory."""

from radixq_shared.broker.base import Broker, BrokerUnavailable, Delivery, Lane, Route, Subscription
from radixq_shared.broker.memory import MemoryBroker
from radixq_shared.broker.rabbitmq import RabbitBroker

__all__ = [
    "Broker",
    "BrokerUnavailable",
    "Delivery",
    "Lane",
    "MemoryBroker",
    "RabbitBroker",
    "Route",
    "Subscription",
]
