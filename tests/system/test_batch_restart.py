"""Every process is killed in the middle of a batch."""

import psutil
import pytest

from tests.support.batches import answers, ended, jsonl, line, start, until
from tests.support.deployments import embedded, fleet
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

SIZE = 400


@pytest.mark.parametrize("kind", ["embedded", "fleet"])
def test_each_line_is_answered_once(kind, tiny_model, tmp_path, request):
    model = tiny_model("llama")
    if kind == "fleet":
        backends = [request.getfixturevalue("rabbitmq").url]
        backends += [request.getfixturevalue("postgresql").new_database()]

    def deploy(*task_flags):
        if kind == "embedded":
            return embedded(model, tmp_path, *task_flags)
        return fleet(model, tmp_path, *backends, workers=1, task_flags=task_flags, name="restarted")

    with deploy() as server:
        expected = [server.chat(str(i), max_tokens=16).choices[0].message.content for i in range(8)]
        lines = [line(str(i), server.model, str(i % 8), max_tokens=16) for i in range(SIZE)]
        batch = start(server.client, jsonl(lines))
        until(server.client, batch, lambda now: now.request_counts.completed > 20)
        server.workers[0].engine().suspend()  # or the kill may fall between two waves of lines
        job = server.client.responses.create(
            model=server.model, input="a", background=True, extra_body={"ignore_eos": True}
        )
        running = "SELECT DISTINCT batch_id IS NULL FROM request_log WHERE status = 'running'"
        eventually(lambda: len(server.sql(running)) == 2)  # the job, and a line
        for role in server.roles:
            process = psutil.Process(role.process.pid)
            for each in (process, *process.children()):
                each.kill()
        [(done,)] = server.sql("SELECT count(total_ms) FROM request_log WHERE batch_id IS NOT NULL")
        assert done < SIZE
        assert server.sql("SELECT total_ms FROM request_log WHERE id = :id", id=job.id) == [(None,)]

    with deploy("--retention-days", 5 / 86_400) as server:
        batch = ended(server.client, batch)
        assert (batch.status, batch.error_file_id) == ("completed", None)
        assert answers(server.client, batch) == [(str(i), expected[i % 8]) for i in range(SIZE)]
        query = "SELECT count(*), max(attempts) FROM request_log WHERE batch_id IS NOT NULL"
        assert server.sql(query) == [(SIZE, 2)]

        assert server.ended(job.id).status == "completed"

        # Retention spared the batch while it ran, and now removes everything but the usage.
        eventually(
            lambda: not server.sql("SELECT job_id FROM job_contents UNION SELECT id FROM files"), 60
        )
        assert server.sql(query) == [(SIZE, 2)]
