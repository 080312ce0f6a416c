"""A worker with a stand-in engine, when what it depends on fails at an awkward moment."""

import asyncio
import logging
import sys
import threading
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from benchmarks.chaos.recovery import leaked_slots
from benchmarks.stand_in.encoder import ByteEncoder
from benchmarks.stand_in.language import CRASH
from radixq_gateway.jobs.feeds import Feeds
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Lane, MemoryBroker, Route
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.jobs import JobRequest, Sampling, TextPrompt
from radixq_shared.messages import Work
from radixq_shared.settings import WorkerSettings
from radixq_shared.store import workers
from radixq_shared.store.jobs import checkpoints, lifecycle, strikes
from radixq_shared.store.sql.clock import now
from radixq_worker.service import quarantine, status
from radixq_worker.service.attempts import checkpointing
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.consumers import WorkQueue
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.worker import Worker
from tests.support.observing import Scrape
from tests.support.servers import eventually
from tests.support.stores import new_job, new_pool

ROUTE = Route("m", Lane.INTERACTIVE)
# The stand-in, which hangs at its start once the file exists.
ENGINE = """
import os, runpy, sys, time
if os.path.exists(sys.argv.pop(1)):
    time.sleep(300)
runpy.run_module("benchmarks.stand_in.engine", run_name="__main__")
"""


class Rig:
    def __init__(self, db, store, engine, hang_file):
        self.db, self.store, self.engine = db, store, engine
        self.broker, self.encoder = MemoryBroker(), ByteEncoder()
        self.hang_at_restart = hang_file.touch

    @asynccontextmanager
    async def serving(self):
        with closing(FairExecutor(1)) as executor:
            pipeline = Pipeline(self.encoder, executor, self.engine)
            worker = Worker(new_pool(), "m", pipeline, self.store, self.broker)
            async with worker.serving(0):
                yield worker

    def accept(
        self,
        prompt=b"a",
        tokens=10,
        gateway=None,
        crashes=0,
        strikes=0,
        tenant="default",
        **sampling,
    ):
        """With a `gateway`, it is a stream."""
        sampling = Sampling(max_tokens=tokens, **sampling)
        job = new_job(
            request=JobRequest([TextPrompt(prompt.decode())], sampling, stream=bool(gateway)),
            tenant=tenant,
        )
        self.db(lifecycle.accept, job, gateway)
        work = Work(job.id, lifecycle.FIRST_DISPATCH)
        self.db.change(work, crashes=crashes, strikes=strikes)
        return work

    async def publish(self, work):
        await self.broker.publish(ROUTE, messages.encode(work))
        return work

    def row(self, work):
        return self.db.sql(f"SELECT * FROM jobs WHERE id = '{work.job_id}'")[0]

    async def reaches(self, work, **wanted):
        await until(lambda: wanted.items() <= self.row(work)._asdict().items())
        return self.row(work)


async def until(check):
    await asyncio.to_thread(eventually, check)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/radixq.db"


@pytest.fixture
async def rig(db, store, tmp_path):
    command = [sys.executable, "-c", ENGINE, str(tmp_path / "hang"), "0.01"]
    with closing(EngineClient(command)) as engine:
        await engine.load(Path(), WorkerSettings())
        yield Rig(db, store, engine, tmp_path / "hang")


async def test_a_worker_that_is_cut_off_from_sql_gives_its_messages_back(rig, monkeypatch):
    monkeypatch.setattr(workers, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(status, "CUT_OFF_SECONDS", 0.5)
    is_reachable, write, work = asyncio.Event(), rig.store.write, rig.accept()

    async def hanging_write(*arguments):
        await is_reachable.wait()
        return await write(*arguments)

    async with rig.serving():
        monkeypatch.setattr(rig.store, "write", hanging_write)
        try:
            await rig.publish(work)
            async with asyncio.timeout(20):
                while not await rig.broker.backlog(ROUTE):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            later = await rig.publish(rig.accept())
            assert await rig.broker.backlog(ROUTE) == 2
        finally:
            is_reachable.set()
        await rig.reaches(work, status="completed")
        await rig.reaches(later, status="completed")


async def test_a_suspect_does_not_wait_out_a_slow_restart(rig, monkeypatch):
    monkeypatch.setattr(quarantine, "RESTART_WAIT_SECONDS", 0)
    rig.hang_at_restart()
    async with rig.serving():
        work = await rig.publish(rig.accept(CRASH, crashes=1))
        await rig.reaches(work, crashes=2, attempts=2)
        await until(lambda: rig.db.heartbeat("peer") == {} and rig.row(work).status == "queued")


async def test_suspects_with_nowhere_to_go_are_tried_after_a_slow_restart(rig, monkeypatch):
    monkeypatch.setattr(quarantine, "RESTART_WAIT_SECONDS", 0.01 - rig.engine.load_seconds)
    async with rig.serving():
        neighbour = await rig.publish(rig.accept(tokens=30_000, crashes=1))
        await until(lambda: rig.engine.num_sequences == 1)
        culprit = await rig.publish(rig.accept(CRASH, crashes=1))
        row = await rig.reaches(culprit, error_code="engine_crashed")
        assert (row.attempts, rig.row(neighbour).crashes) == (2, 2)


async def test_a_job_that_becomes_a_suspect_while_its_worker_stops_is_handed_over(rig, monkeypatch):
    is_retrying, write = asyncio.Event(), rig.store.write

    async def retry_after_the_stop(function, *arguments):
        if function is lifecycle.retry_after_crash:
            is_retrying.set()
            await until(lambda: worker._status.state == workers.WorkerState.DRAINING)
            await asyncio.sleep(0.2)  # for the worker to hand over the attempts that it has
        return await write(function, *arguments)

    monkeypatch.setattr(rig.store, "write", retry_after_the_stop)
    rig.hang_at_restart()
    async with rig.serving() as worker:
        work = await rig.publish(rig.accept(CRASH, crashes=1))
        await asyncio.wait_for(is_retrying.wait(), 20)
    assert (rig.row(work).status, rig.row(work).crashes) == ("queued", 2)


async def test_a_trial_begins_at_the_crash_even_if_the_job_does_not_stream(rig):
    rig.hang_at_restart()
    async with rig.serving():
        work = await rig.publish(rig.accept(CRASH, tokens=100, min_tokens=40, crashes=1))
        await rig.reaches(work, crashes=2)
        assert len(rig.db(checkpoints.read, work.job_id)) == 40


async def test_a_job_that_is_being_prepared_does_not_wait_for_a_restart(rig):
    begun, may_finish, encode = threading.Event(), threading.Event(), rig.encoder.encode

    def slowly(*arguments):
        begun.set()
        may_finish.wait(30)
        return encode(*arguments)

    rig.encoder.encode = slowly
    rig.hang_at_restart()
    async with rig.serving():
        work = await rig.publish(rig.accept())
        await until(begun.is_set)
        rig.engine._process.kill()
        await until(lambda: not rig.engine.ready.is_set())
        may_finish.set()
        await rig.reaches(work, status="queued", crashes=0, attempts=1)


async def test_one_tenants_slow_prompts_hold_up_no_other_tenant(rig):
    may_finish, encode = threading.Event(), rig.encoder.encode

    def slowly_if_long(prompt, *arguments):
        if prompt.text == "long":
            may_finish.wait(60)
        return encode(prompt, *arguments)

    rig.encoder.encode = slowly_if_long
    async with rig.serving():
        try:
            flood = [await rig.publish(rig.accept(b"long", tenant="a")) for _ in range(20)]
            await rig.reaches(flood[-1], status="running")
            await rig.reaches(await rig.publish(rig.accept(tenant="b")), status="completed")
            assert {rig.row(work).status for work in flood} == {"running"}
        finally:
            may_finish.set()


async def test_a_stream_resumes_at_once_if_its_gateway_has_lost_the_client(rig, monkeypatch):
    monkeypatch.setattr(checkpointing, "HANDOVER_SECONDS", 300)
    gateway = Feeds(rig.store, rig.broker, Background())
    await gateway.start()
    work = rig.accept(gateway=gateway.inbox)
    rig.db(lifecycle.claim, work, "lost")
    async with rig.serving():
        await rig.reaches(await rig.publish(work), status="completed", attempts=2)


async def test_a_stream_without_a_gateway_is_tried_from_where_it_crashed(rig, monkeypatch):
    monkeypatch.setattr(checkpointing, "HANDOVER_SECONDS", 0.1)
    monkeypatch.setattr(quarantine, "TRIAL_TOKENS", 2)  # from its start, that would clear it
    async with rig.serving():
        work = await rig.publish(rig.accept(CRASH, gateway="dead"))
        row = await rig.reaches(work, error_code="engine_crashed")
    assert row.attempts == 3


async def test_suspects_that_wait_for_their_gateways_delay_no_other_suspect(rig, monkeypatch):
    monkeypatch.setattr(checkpointing, "HANDOVER_SECONDS", 300)
    async with rig.serving():
        for _ in range(8):
            await rig.publish(rig.accept(tokens=30_000, gateway="dead", crashes=1))
        await until(lambda: rig.engine.num_sequences == 8)
        work = await rig.publish(rig.accept(CRASH, crashes=1))
        await rig.reaches(work, error_code="engine_crashed")


async def test_a_suspected_killer_waits_for_its_gateway_before_its_trial(rig, monkeypatch):
    monkeypatch.setattr(checkpointing, "HANDOVER_SECONDS", 300)
    notices = asyncio.Queue()
    await rig.broker.listen("silent", notices.put_nowait)
    async with rig.serving():
        waiting = rig.accept(gateway="silent", strikes=strikes.SUSPECT)
        rig.db.change(waiting, attempts=2)
        other = rig.accept(tokens=1, strikes=strikes.SUSPECT)
        await asyncio.gather(rig.publish(waiting), rig.publish(other))
        await notices.get()
        assert rig.row(waiting).strikes == strikes.SUSPECT  # a kill now is not its fault
        await rig.reaches(other, status="completed")


async def test_a_suspected_killer_runs_alone_until_it_has_made_progress(rig):
    seen, encode = [], rig.encoder.encode

    def watched(prompt, *arguments):
        if prompt.text == "suspect":
            seen.append((rig.row(suspect).strikes, rig.row(neighbour).status))
        return encode(prompt, *arguments)

    rig.encoder.encode = watched
    async with rig.serving():
        neighbour = await rig.publish(rig.accept(tokens=30_000))
        await until(lambda: rig.engine.num_sequences == 1)
        suspect = rig.accept(b"suspect", tokens=30_000, strikes=strikes.SUSPECT)
        await rig.reaches(await rig.publish(suspect), attempts=2, strikes=0)
        await rig.reaches(neighbour, status="running", attempts=2, strikes=0)
    assert seen[0] == (strikes.SUSPECT + 1, "queued")


async def test_progress_clears_a_strike_and_disturbs_nobody(rig):
    work = rig.accept(tokens=30_000)
    rig.db(lifecycle.claim, work, "lost")
    async with rig.serving():
        neighbour = await rig.publish(rig.accept(tokens=30_000))
        await rig.reaches(await rig.publish(work), attempts=2, strikes=0)
        assert len(rig.db(checkpoints.read, work.job_id)) >= quarantine.TRIAL_TOKENS
        assert (rig.row(neighbour).attempts, rig.row(work).status) == (1, "running")


async def test_lost_attempts_alone_never_fail_a_job(rig):
    work = rig.accept(tokens=1)
    for attempt in range(10):
        rig.db(lifecycle.claim, work, f"lost-{attempt}", "", attempt or None)
    async with rig.serving():
        row = await rig.reaches(await rig.publish(work), status="completed")
    assert row.attempts == 11


async def test_a_worker_that_survives_a_trial_takes_its_strike_back(rig, monkeypatch):
    monkeypatch.setattr(quarantine, "TRIAL_TOKENS", 30_000)
    async with rig.serving():
        work = await rig.publish(rig.accept(tokens=30_000, strikes=strikes.CULPRIT - 1))
        await rig.reaches(work, strikes=strikes.CULPRIT)
    assert (rig.row(work).status, rig.row(work).strikes) == ("queued", strikes.SUSPECT)


async def test_a_worker_that_has_only_lost_the_broker_leaves_no_strike(rig):
    async with rig.serving():
        work = await rig.publish(rig.accept(tokens=30_000))
        await until(lambda: rig.engine.num_sequences == 1)
        assert rig.db(lifecycle.claim, work, "successor", "", 1).strikes == 1
        await rig.reaches(work, worker="successor", strikes=0)


@pytest.mark.parametrize(("lives", "code"), [(True, None), (False, "worker_died")])
async def test_a_trial_is_failed_only_if_its_worker_stays_silent(rig, monkeypatch, lives, code):
    monkeypatch.setattr(workers, "FRESH_SECONDS", 0.05)
    work = rig.accept(tokens=1, strikes=strikes.CULPRIT)
    rig.db.heartbeat("lost")
    rig.db(lifecycle.claim, work, "lost")
    read = rig.store.read_patiently

    async def read_after_a_heartbeat(function, *arguments):
        if lives and function is strikes.lost_worker_lives:
            rig.db.heartbeat("lost")
        return await read(function, *arguments)

    monkeypatch.setattr(rig.store, "read_patiently", read_after_a_heartbeat)
    async with rig.serving():
        await rig.publish(work)
        await until(lambda: rig.row(work).finished_at)
    assert rig.row(work).error_code == code


async def test_a_suspected_killer_that_is_cancelled_is_not_prepared_again(rig):
    rig.encoder.encode = None
    work = rig.accept(strikes=strikes.SUSPECT)
    rig.db.change(work, cancel_requested=True)
    async with rig.serving():
        await rig.publish(work)
        await until(lambda: rig.row(work).finished_at)
    assert rig.row(work).status == "cancelled"


async def test_a_stale_copy_of_a_message_takes_no_job_from_its_owner(rig):
    work, deliveries = rig.accept(), asyncio.Queue()
    await rig.broker.consume(ROUTE, 1, deliveries.put_nowait)
    await rig.publish(work)
    stale = await deliveries.get()
    stale.give_back()
    rig.db(lifecycle.claim, work, "successor")
    async with rig.serving() as worker:
        worker._receiver._on_delivery(WorkQueue(ROUTE.lane), stale)
        await until(lambda: not worker._receiver.jobs)
        assert (rig.row(work).worker, rig.row(work).attempts) == ("successor", 1)
        worker._receiver._on_delivery(WorkQueue(ROUTE.lane), await deliveries.get())
        await rig.reaches(work, status="completed", worker=worker.id)


@pytest.mark.parametrize("leak", [0, 1])
async def test_the_chaos_audit_notices_one_leaked_slot(rig, caplog, leak):
    caplog.set_level(logging.INFO)
    async with rig.serving() as worker:
        worker._receiver.consumers.count(WorkQueue(ROUTE.lane), 0, leak)
        await rig.reaches(await rig.publish(rig.accept()), status="completed")
        await until(lambda: not worker._receiver.jobs)
    expected = ["w was idle, but counted 0 jobs in 1 slots"]
    assert list(leaked_slots("w", caplog.text)) == expected * leak


async def test_a_workers_metrics_agree_with_sql_through_crashes(rig):
    def value(name, **labels):
        return Scrape(generate_latest(worker.metrics.registry).decode())(name, **labels)

    async with rig.serving() as worker:
        assert value("jobs_ended_total") == value("engine_restarts_total") == 0
        rows = []
        for _ in range(2):
            rig.db.change(work := rig.accept(b"a" * 20), created_at=now(-100))
            rows.append(await rig.reaches(await rig.publish(work), status="completed"))
        await until(lambda: not worker._receiver.jobs)
        for name in ("prompt_tokens", "cached_tokens"):
            assert value(f"{name}_total") == sum(getattr(row, name) for row in rows) > 0
        assert value("generation_tokens_total", lane="interactive") == 20
        queue, first, step, total = (
            value(f"{name}_seconds_sum")
            for name in (
                "queue_time",
                "time_to_first_token",
                "time_per_output_token",
                "job_duration",
            )
        )
        assert 200 <= queue < first < total == pytest.approx(first + 9 * step)

        await rig.reaches(await rig.publish(rig.accept(CRASH, crashes=1)), status="failed")
        await until(lambda: not worker._receiver.jobs)
    assert value("jobs_ended_total", status="completed") == value("job_duration_seconds_count") == 2
    assert value("job_failures_total", code="engine_crashed") == 1
    assert value("attempts_interrupted_total", reason="crashed") == 2
    assert value("engine_restarts_total") == 2
