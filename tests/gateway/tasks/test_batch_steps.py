"""The tasks and the feeder, step by step, with the test in the workers' place."""

import asyncio
import json
import random
from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_gateway.dialects.openai.batches import load, validate, write
from radixq_gateway.dialects.openai.batches.lines import answer_line
from radixq_gateway.dialects.openai.batches.prefix_order import rank
from radixq_gateway.dialects.openai.batches.task import MAX_FAILURES, BatchTask
from radixq_gateway.dialects.openai.batches.validate import Scan, scan
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.fleet.backlog import MIN_WINDOW, BacklogPublisher
from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.jobs.builder import JobBuilder
from radixq_shared import messages
from radixq_shared.broker import Lane, MemoryBroker, Route
from radixq_shared.ids import new_id
from radixq_shared.jobs import (
    ChatPrompt,
    ImageRef,
    JobRequest,
    Message,
    Sampling,
    TextPrompt,
    TokenPrompt,
    Tool,
    ToolUse,
)
from radixq_shared.settings import RequestLimits
from radixq_shared.store import task_schedule
from radixq_shared.store.batch import batches, files
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle, records
from radixq_shared.store.task_schedule import TaskKind
from tests.support.batches import CHAT, jsonl, line
from tests.support.stores import DONE


class Bench:
    def __init__(self, db, store, limits):
        self.db, self.store, self.broker = db, store, MemoryBroker()
        self.task = BatchTask(store, limits, JobBuilder(limits, store), DIALECTS)
        self.feeder = BacklogPublisher(
            store, self.broker, Fleet(store, self.broker, 0), max_queued=100
        )
        self.queue = []
        db.heartbeat("w1")

    def create(self, data):
        file_id = new_id("file-")
        self.db(files.begin, file_id, "t", "name", "batch")
        for start in range(0, len(data), 777):
            self.db(files.append, file_id, data[start : start + 777])
        options = {"key_name": None, "output_lifetime": None, "metadata": {}}
        new = batches.NewBatch(
            id=new_id("batch_"),
            tenant="t",
            endpoint=CHAT,
            input_file_id=file_id,
            completion_window="1h",
            **options,
        )
        self.db(batches.create, new, 3600)
        self.db(files.remove, file_id)  # which must not take it away from the batch
        return new.id

    async def advance(self, id, until):
        """Every step runs twice at once."""
        while (batch := self.db(batches.read, id)).stage not in (until, Stage.ENDED):
            await asyncio.gather(self.task.step(id), self.task.step(id))
        return batch

    async def work(self, count):
        """Complete the next jobs in the queue, and return their batches' ids."""
        if not self.queue:
            await self.broker.consume(Route("m", Lane.BATCH), 10**6, self.queue.append)
            self.queue.append(None)
        await self.feeder.run()
        await asyncio.sleep(0)
        taken, self.queue[1:] = self.queue[1 : count + 1], self.queue[count + 1 :]
        claims = [self.db(lifecycle.claim, messages.decode_work(each.body), "w1") for each in taken]
        assert all(self.db(lifecycle.finish, claim, DONE) for claim in claims)
        return [self.db(records.read, claim.job_id).batch_id for claim in claims]

    def lines(self, file_id):
        return list(map(json.loads, self.db(files.read_range, file_id, 0, 10**9).splitlines()))


@pytest.fixture
def small_steps(monkeypatch):
    """A short file takes many steps at each stage."""
    monkeypatch.setattr(validate, "BLOCK_BYTES", 300)
    monkeypatch.setattr(load, "MAX_LINES", 7)
    monkeypatch.setattr(write, "MAX_LINES", 5)
    monkeypatch.setattr(write, "MAX_BYTES", 1000)  # three outcomes


@pytest.fixture
def bench(db, store, small_steps):
    return Bench(db, store, RequestLimits(max_batch_lines=41))


async def test_every_step_is_safe_to_run_twice(bench):
    lines = [line(str(i), "m" if i % 4 else "unknown", "x" * 30 * i) for i in range(30)]
    id = bench.create(jsonl(lines))
    await bench.advance(id, Stage.RUNNING)
    assert len(await bench.work(100)) == 22
    batch = await bench.advance(id, Stage.ENDED)
    output, errors = map(bench.lines, (batch.output_file_id, batch.error_file_id))
    assert [int(each["custom_id"]) for each in output] == [i for i in range(30) if i % 4]
    assert [int(each["custom_id"]) for each in errors] == list(range(0, 30, 4))
    assert (batch.totals.completed, batch.totals.failed, batch.totals.usage.prompt_tokens) == (
        22,
        8,
        220,
    )
    assert bench.db(files.erase_one_expired, None)
    assert bench.db.sql("SELECT count(*) FROM batch_lines") == [(0,)]


@pytest.mark.parametrize(("stage", "errors"), [(Stage.CHECKING, 0), (Stage.LOADING, 20)])
async def test_cancelling_during_validation(bench, stage, errors):
    id = bench.create(jsonl(line(str(i), "m") for i in range(20)))
    await bench.advance(id, stage)
    await bench.task.step(id)
    bench.db(batches.cancel, id)
    batch = await bench.advance(id, Stage.ENDED)
    assert (batch.ending, batch.output_file_id) == ("cancelled", None)
    assert [e["error"]["code"] for e in bench.lines(batch.error_file_id)] == [
        "batch_cancelled"
    ] * errors
    assert not bench.db.sql("SELECT id FROM request_log WHERE total_ms IS NULL")


@pytest.mark.parametrize(
    ("ids", "why"), [([*range(40), 2], "that of line 3"), (range(42), "--max-batch-lines")]
)
async def test_faults_that_only_the_whole_file_shows(bench, ids, why):
    id = bench.create(jsonl(line(str(i), "m") for i in ids))
    [error] = (await bench.advance(id, Stage.ENDED)).errors
    assert (error.line, why in error.message) == (len(ids), True)


async def test_a_later_batch_gets_half_of_the_work(db, store):
    bench = Bench(db, store, RequestLimits())

    def data():
        return jsonl(line(str(i), "m") for i in range(150))

    await bench.advance(first := bench.create(data()), Stage.RUNNING)
    await bench.work(0)
    await bench.advance(second := bench.create(data()), Stage.RUNNING)
    assert await bench.work(MIN_WINDOW) == [first] * MIN_WINDOW
    shares = Counter([id for _ in range(16) for id in await bench.work(8)])
    assert shares == {first: 64, second: 64}


async def test_a_batch_whose_step_always_fails_ends(bench, monkeypatch):
    id = bench.create(jsonl(line(str(i), "m") for i in range(20)))
    await bench.advance(id, Stage.LOADING)
    await bench.task.step(id)
    monkeypatch.setattr(load, "rank", None)
    batch = await bench.advance(id, Stage.ENDED)
    assert (batch.ending, batch.errors[0].code) == ("failed", "internal_error")
    assert bench.db.sql("SELECT DISTINCT status FROM request_log") == [("failed",)]


async def test_failures_count_only_in_a_row_and_cost_no_answer(bench, monkeypatch):
    id = bench.create(jsonl(line(str(i), "m") for i in range(20)))
    await bench.advance(id, Stage.RUNNING)
    await bench.work(5)
    for _ in range(2):
        with monkeypatch.context() as broken:
            broken.setattr(batches, "has_unfinished_jobs", None)
            for _ in range(MAX_FAILURES - 1):
                await bench.task.step(id)
        await bench.task.step(id)
    assert bench.db(batches.read, id).ending is None

    monkeypatch.setattr(batches, "has_unfinished_jobs", None)
    assert (await bench.advance(id, Stage.ENDED)).ending == "failed"
    assert await bench.task.step(id) is None
    kept = "SELECT count(*) FROM jobs WHERE status = 'completed' AND content = 'kept'"
    assert bench.db.sql(kept) == [(5,)]


async def test_lines_reach_the_queue_in_the_order_of_their_prefixes(db, store, small_steps):
    bench = Bench(db, store, RequestLimits())
    topics = [number % 8 for number in range(96)]
    lines = (line(str(i), "m", f"document {topic} " * 50) for i, topic in enumerate(topics))
    await bench.advance(bench.create(jsonl(lines)), Stage.RUNNING)
    served = []
    while len(served) < len(topics):
        await bench.work(0)
        job_id = messages.decode_work(bench.queue[1].body).job_id
        served.append(bench.db(records.read_request, job_id).prompts)
        await bench.work(1)
    assert len(list(groupby(served))) == 8


async def test_a_failed_batch_keeps_no_line_that_was_not_to_be_stored(bench, monkeypatch):
    id = bench.create(jsonl(line(str(i), "m", store=i < 3) for i in range(8)))
    await bench.advance(id, Stage.RUNNING)
    await bench.work(6)
    monkeypatch.setattr(batches, "has_unfinished_jobs", None)
    await bench.advance(id, Stage.ENDED)
    while await bench.task.step(id) is not None:
        pass
    assert bench.db.sql("SELECT count(*) FROM job_contents") == [(3,)]


def test_one_tenants_tasks_leave_room_for_anothers(db):
    def lease():
        return sorted(
            each.subject[0] for each in db(task_schedule.lease_due, TaskKind.WEBHOOK, 5, 2)
        )

    for tenants, leased in (("aaaaaa", "aa"), ("", ""), ("bbbcc", "bbc")):
        for number, tenant in enumerate(tenants):
            db(task_schedule.add, TaskKind.WEBHOOK, f"{tenant}{number}", tenant)
        found = lease()
        assert (len(found), set(found)) == (len(leased), set(leased))


def test_a_lost_task_is_handed_out_again_and_its_old_holder_is_fenced(db, monkeypatch):
    for subject in "abc":
        db(task_schedule.add, TaskKind.BATCH, subject)
    first, second = db(task_schedule.lease_due, TaskKind.BATCH, 2, 9)
    assert db(task_schedule.lease_due, TaskKind.BATCH, 2, 9) == []
    db(task_schedule.release, second, None)
    monkeypatch.setattr(task_schedule, "LEASE_SECONDS", -1)
    assert db(task_schedule.renew, first)
    again = db(task_schedule.lease_due, TaskKind.BATCH, 5, 9)
    assert {lease.subject for lease in again} == {*"abc"} - {second.subject}
    assert not db(task_schedule.renew, first)
    db(task_schedule.release, first, None)
    assert all(db(task_schedule.renew, lease) for lease in again)


def chat(*turns, tool=None):
    tools = tool and ToolUse([Tool("look", tool, "{}")], ["look"])
    return ChatPrompt([Message("user", parts) for parts in turns], tools)


@pytest.mark.parametrize(
    "prompt",
    [
        lambda topic, question: chat(["rules " * 900 + f"document {topic} " * 300 + question]),
        lambda topic, question: chat(["rules " * 900, ImageRef(f"image {topic}"), question]),
        lambda topic, question: chat([question, ImageRef(f"image {topic}")]),
        lambda topic, question: chat(*([f"example {n} of {topic}"] for n in range(60)), [question]),
        lambda topic, question: chat([question], tool=f"It looks up {topic}. " * 200),
        lambda topic, question: TextPrompt(f"document {topic} " * 300 + question),
        lambda topic, question: TokenPrompt([topic] * 300 + list(question.encode())),
    ],
    ids=["a document", "an image", "a later image", "short turns", "a tool", "text", "token ids"],
)
def test_lines_that_share_work_become_neighbours(prompt):
    lines = [(topic, f"Question {number}?") for topic in range(64) for number in range(8)]
    random.Random(0).shuffle(lines)
    ranked = sorted(
        (rank(JobRequest([prompt(*each)], Sampling()), number), each[0])
        for number, each in enumerate(lines)
    )
    assert len(list(groupby(topic for _, topic in ranked))) == 64


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.text(min_size=1), st.sampled_from(["", " ", "\r"]), st.integers(0, 2))),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
)
def test_any_ids_and_line_endings_are_read_and_written_back(entries, mark, final_newline):
    text, expected = mark, []
    for id, end, blank_lines in entries:
        text += f"{end}\n" * blank_lines
        expected.append((text.count("\n") + 1, id))
        text += f"{line(id, 'm')}{end}\n"
    data = (text if final_newline else text.removesuffix("\n")).encode()
    found = scan(data, Scan(0, 0), DIALECTS.endpoints[CHAT], RequestLimits())
    assert (found.errors, [(each.number, each.custom_id) for each in found.lines]) == ([], expected)
    for each in found.lines:
        assert json.loads(data[each.start : each.start + each.size])["custom_id"] == each.custom_id
        [written] = b"".join(answer_line("id", each.custom_id, None, {})).decode().splitlines()
        assert json.loads(written)["custom_id"] == each.custom_id


@settings(derandomize=True, max_examples=500)
@given(st.integers(0, 150), st.integers(0, 3), st.binary(max_size=4))
def test_a_damaged_line_is_read_or_named(at, removed, junk):
    good = line("a", "m").encode()
    damaged = good[:at] + junk.replace(b"\n", b"") + good[at + removed :]
    found = scan(
        b"\n".join([good, damaged, good]), Scan(0, 0), DIALECTS.endpoints[CHAT], RequestLimits()
    )
    assert sorted([e.number for e in found.lines] + [e.line for e in found.errors]) == [1, 2, 3]
    assert all(error.line == 2 for error in found.errors)
