"""Three real RabbitMQ nodes. `python -m benchmarks.node_loss` times what this checks."""

import pytest

from benchmarks.cluster import Cluster
from benchmarks.node_loss import lose_each_node
from benchmarks.servers import RabbitMQCluster, balancer, free_port
from radixq_shared.broker.queues import DEAD_LETTERS
from tests.support.forks import Fork
from tests.support.servers import required

pytestmark = pytest.mark.slow


async def test_a_fleet_outlives_each_node_in_turn(tmp_path):
    """The gateway and the tasks have a list whose first node is down. The worker has a balancer."""
    with (
        required(),
        RabbitMQCluster.running() as rabbitmq,
        balancer([node.port for node in rabbitmq.nodes]) as balanced,
    ):
        ports = [free_port(), *(node.port for node in rabbitmq.nodes)]
        listed = "amqp://guest:guest@" + ", ".join(f"127.0.0.1:{port}" for port in ports)
        with Cluster(listed, f"sqlite:///{tmp_path}/radixq.db", tmp_path, Fork) as fleet:
            fleet.gateway()
            fleet.worker("--broker", f"amqp://guest:guest@127.0.0.1:{balanced}")
            fleet.tasks()
            fleet.wait_until_ready()
            report = await lose_each_node(fleet, rabbitmq.nodes)
            assert (len(report.recoveries), report.violations) == (3, [])
            assert [role.process.poll() for role in fleet.roles] == [None] * 3
            assert rabbitmq.messages()[DEAD_LETTERS.name] == 0
