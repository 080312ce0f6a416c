import asyncio

from benchmarks.servers import free_port
from radixq_shared.broker.amqp import Connection
from radixq_shared.broker.nodes import parse_nodes


async def test_closing_while_it_connects_logs_no_error():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    [node] = parse_nodes(f"amqp://127.0.0.1:{free_port()}")
    for turns in [*range(40)] * 5:  # so that some fall between the connect and its refusal
        connection = Connection(node)
        opening = asyncio.create_task(connection.opened())
        for _ in range(turns + 1):
            await asyncio.sleep(0)
        opening.cancel()
        await connection.close()
        await connection.closed.wait()
        await asyncio.gather(opening, return_exceptions=True)
    assert errors == []
