"""Processes die under running requests, and no accepted request is lost."""

import openai
import psutil
import pytest

from tests.support.deployments import embedded, fleet
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

# Long enough to be under way when the failure comes.
LONG = {"max_tokens": 2000, "temperature": 1, "seed": 1}


def engine_of(role):
    return eventually(lambda: psutil.Process(role.process.pid).children())[0]


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_serve_finishes_a_job_after_being_killed(tiny_model, tmp_path):
    with embedded(tiny_model("llama"), tmp_path) as server:
        expected, engine = server.chat(**LONG).choices, engine_of(server.gateway)
        stream = server.chat(**LONG, stream=True)
        job_id = next(stream).id
        server.gateway.process.kill()
        eventually(lambda: not engine.is_running() or engine.status() == psutil.STATUS_ZOMBIE)
    with embedded(tiny_model("llama"), tmp_path) as server:
        assert server.ended(job_id).attempts == 2
        assert server.client.chat.completions.retrieve(job_id).choices == expected
        assert server.gateway.stop() == 0


def test_an_engine_that_keeps_crashing_ends_the_stream_with_an_error(tiny_model, tmp_path):
    with embedded(tiny_model("llama"), tmp_path, "--worker-wait", 120) as server:
        stream = server.chat(**LONG, n=64, stream=True)
        job_id = next(stream).id
        for attempt in (1, 2, 3):
            query = f"""SELECT 1 FROM workers, jobs WHERE attempts = {attempt} AND running > 0
                        AND last_seen > jobs.started_at"""
            eventually(lambda query=query: server.sql(query), 120)
            engine_of(server.gateway).kill()
        with pytest.raises(openai.APIError, match="crashed 3 times"):
            list(stream)
        assert server.ended(job_id).error_code == "engine_crashed"
        assert server.chat().usage.completion_tokens == 12


def test_a_job_whose_result_cannot_be_stored_still_ends(tiny_model, tmp_path):
    with embedded(tiny_model("llama"), tmp_path) as server:
        with server.database.writing() as connection:
            connection.exec_driver_sql("""
                CREATE TRIGGER refuse BEFORE UPDATE ON jobs WHEN NEW.completion_tokens = 7
                BEGIN SELECT raise(ABORT, 'refused'); END""")
        with pytest.raises(openai.InternalServerError, match="see its log"):
            server.chat(max_tokens=7, timeout=30)
        assert server.chat().usage.completion_tokens == 12


def test_a_fleet_loses_its_parts_one_by_one(tiny_model, tmp_path, rabbitmq, postgresql):
    database, flags = postgresql.new_database(), (["--drain-timeout", 0], ["--worker-wait", 1])
    with fleet(tiny_model("llama"), tmp_path, rabbitmq.url, database, *flags, workers=3) as server:
        expected = server.chat(**LONG).choices[0].message.content

        postgresql.stop()
        try:
            with pytest.raises(openai.InternalServerError, match="database is unavailable"):
                server.chat()
            assert server.http.get("/ready").json()["store"] is False
        finally:
            postgresql.start()
        server.database.close()  # or our own queries would use connections from before
        eventually(lambda: server.http.get("/ready").status_code == 200)

        workers = {worker.worker_id: worker for worker in server.workers}
        for end in (lambda role: role.process.kill(), lambda role: role.process.terminate()):
            stream = server.chat(**LONG, stream=True)
            job_id = next(stream).id
            [(owner,)] = server.sql("SELECT worker FROM request_log WHERE id = :id", id=job_id)
            end(workers.pop(owner))
            assert text_of(stream) == expected
            assert server.ended(job_id).worker in workers

        assert workers.popitem()[1].stop() == 0
        with pytest.raises(openai.InternalServerError) as refusal:
            server.chat()
        assert (refusal.value.status_code, refusal.value.code) == (503, "no_worker")
        assert refusal.value.response.headers["retry-after"]
        assert server.http.get("/ready").status_code == 503
        assert server.client.models.list().data == []
        assert server.sql("SELECT id FROM request_log WHERE total_ms IS NULL") == []
