"""Shared history in the store: any order of continuing and deleting, races, and older releases."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count, permutations

import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import event

import radixq_migrations
from radixq_gateway.auth.keyring import Caller
from radixq_gateway.dialects.openai.responses.history import CONTINUATION
from radixq_gateway.jobs.continuation import continue_from
from radixq_shared.errors import RequestError
from radixq_shared.ids import new_id
from radixq_shared.jobs import (
    DEFAULT_TENANT,
    ChatPrompt,
    Choice,
    ImageRef,
    JobRequest,
    Message,
    Outcome,
    Sampling,
    Status,
)
from radixq_shared.messages import Work
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Database, schema, workers
from radixq_shared.store.jobs import lifecycle, purging, records, recovery
from radixq_shared.store.tenants.keys import Quota
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_shared.store.workers import WorkerState
from tests.support.in_process import InProcess
from tests.support.servers import eventually
from tests.support.stores import Harness, new_job

CALLER = Caller(DEFAULT_TENANT, None, admin=False, quota=Quota())
A, B, C = sorted(new_id("resp_") for _ in range(3))
CONTENT_TABLES = ("job_contents", "job_images", "turns", "turn_images", "images")


def question(name, image=None):
    return Message("user", [f"<question {name}>", *([ImageRef(image)] if image else [])])


def answer(name):
    return Message("assistant", [f"<answer {name}>"])


def prepare(db, name, after=None, image=None, instructions=False, **changes):
    system = [Message("system", [f"<instructions {name}>"])] if instructions else []
    job = new_job(
        id=name,
        request=JobRequest([ChatPrompt([*system, question(name, image)])], Sampling()),
        images={image: f"<image {image}>".encode()} if image else {},
        options={"instructions": instructions},
        **changes,
    )
    return db(continue_from, job, after, CALLER, CONTINUATION, RequestLimits()) if after else job


def run(db, name):
    """Answer a job, and return the messages that its worker was given."""
    claim = db(lifecycle.claim, Work(name, lifecycle.FIRST_DISPATCH), "w")
    choice = Choice(answer(name).parts[0], [1], None, "stop")
    db(lifecycle.finish, claim, Outcome(Status.COMPLETED, [choice]))
    return claim.request.chat.messages


def respond(db, name, after=None, **options):
    db(lifecycle.accept, prepare(db, name, after, **options))
    return run(db, name)


def stored_content(db):
    """Every question, answer, instruction and image that any table of content holds."""
    rows = [tuple(row) for table in CONTENT_TABLES for row in db.sql(f"SELECT * FROM {table}")]
    return set(re.findall(r"<\w+ \w+>", str(rows)))


def content_of(messages):
    parts = [part for message in messages for part in message.parts]
    return {part if isinstance(part, str) else f"<image {part.sha256}>" for part in parts}


@dataclass
class Expected:
    instructions: list
    conversation: list
    is_answered: bool = False

    @property
    def prompt(self):
        return self.instructions + self.conversation


class Conversations(RuleBasedStateMachine):
    """The model gives each job a copy of its conversation. The store must hold just the same."""

    prepared, queued, ended = Bundle("prepared"), Bundle("queued"), Bundle("ended")
    shapes = st.fixed_dictionaries(
        {"image": st.sampled_from([None, "a", "b"]), "instructions": st.booleans()}
    )

    def __init__(self, db):
        super().__init__()
        self.db, self.jobs = db, {}
        db.heartbeat("older", WorkerState.STOPPED, job_version=1)

    @rule(target=ended, shape=shapes)
    def start(self, shape):
        return self.finish(self.accept(self._prepare(None, shape)))

    @rule(target=ended, after=ended, shapes=st.lists(shapes, min_size=1, max_size=3))
    def converse(self, after, shapes):
        for shape in shapes:
            after = self.finish(self.accept(self._prepare(after, shape)))
        return after

    @rule(target=prepared, after=ended, shape=shapes)
    def begin_to_continue(self, after, shape):
        return self._prepare(after, shape)

    @rule(target=queued, prepared=consumes(prepared))
    def accept(self, prepared):
        job, expected = prepared
        self.db(lifecycle.accept, job, "gateway")  # a detached job cannot be withdrawn
        self.jobs[job.id] = expected
        return job.id

    @rule(target=ended, name=consumes(queued))
    def finish(self, name):
        assert run(self.db, name) == self.jobs[name].prompt
        self.jobs[name].is_answered = True
        return name

    @rule(name=consumes(queued))
    def withdraw(self, name):
        self.db(recovery.withdraw, name)
        del self.jobs[name]

    @rule(data=st.data())
    def delete(self, data):
        if answered := [name for name, job in self.jobs.items() if job.is_answered]:
            names = data.draw(st.sets(st.sampled_from(answered), min_size=1))
            assert self.db(purging.purge, names, JOB_EVENTS_ONLY) == len(names)
            self.jobs = {name: job for name, job in self.jobs.items() if name not in names}

    @rule(state=st.sampled_from([WorkerState.STOPPED, WorkerState.STOPPED, WorkerState.READY]))
    def start_or_stop_an_older_worker(self, state):
        self.db.heartbeat("older", state, job_version=1)

    @invariant()
    def exactly_what_is_needed_is_stored(self):
        needed = set()
        for name, job in self.jobs.items():
            assert self.db(records.read_request, name).chat.messages == job.prompt
            needed |= content_of([*job.prompt, *[answer(name)] * job.is_answered])
        assert stored_content(self.db) == needed

    def teardown(self):
        for name in self.jobs:
            self.db(lifecycle.cancel, name)
        self.db(purging.purge_older_than, -1, JOB_EVENTS_ONLY)
        assert not any(self.db.sql(f"SELECT 1 FROM {table}") for table in CONTENT_TABLES)
        self.db(lambda connection: connection.execute(schema.jobs.delete()))

    def _prepare(self, after, shape):
        name = new_id("resp_")
        if after and after not in self.jobs:
            with pytest.raises(RequestError, match="is not stored"):
                prepare(self.db, name, after)
            after = None
        history = [*self.jobs[after].conversation, answer(after)] if after else []
        instructions = [Message("system", [f"<instructions {name}>"])] * shape["instructions"]
        expected = Expected(instructions, [*history, question(name, shape["image"])])
        return prepare(self.db, name, after, **shape), expected


def test_any_order_of_continuing_and_deleting_stores_exactly_what_is_needed(db):
    # Shrinking a failure would take minutes.
    limits = settings(
        max_examples=15, stateful_step_count=25, deadline=None, phases=[Phase.generate]
    )
    run_state_machine_as_test(lambda: Conversations(db), settings=limits)


def test_a_job_is_accepted_whole_if_its_history_was_deleted_meanwhile(db):
    respond(db, A, image="photo")
    respond(db, B, after=A)
    late = prepare(db, C, after=B)
    db(purging.purge, [A, B], JOB_EVENTS_ONLY)
    assert stored_content(db) == set()
    db(lifecycle.accept, late)
    history = [question(A, "photo"), answer(A), question(B), answer(B)]
    assert stored_content(db) == content_of([*history, question(C)])
    assert run(db, C) == [*history, question(C)]


def test_an_unstored_turn_keeps_its_history_only_until_it_is_purged(db):
    respond(db, A, image="photo")
    db(lifecycle.accept, prepare(db, B, after=A, keep_content=False))
    db(purging.purge, [A], JOB_EVENTS_ONLY)
    assert run(db, B) == [question(A, "photo"), answer(A), question(B)]
    with pytest.raises(RequestError, match="is not stored"):
        prepare(db, C, after=B)
    assert db(purging.purge_undelivered, -1) == 1
    assert stored_content(db) == set()


def test_a_retried_job_still_has_its_history(db):
    respond(db, A)
    db(lifecycle.accept, prepare(db, B, after=A))
    db(lifecycle.cancel, B)
    db(purging.purge, [A], JOB_EVENTS_ONLY)
    assert db(records.retry, B, JOB_EVENTS_ONLY)
    claim = db(lifecycle.claim, Work(B, lifecycle.FIRST_DISPATCH + 1), "w")
    assert claim.request.chat.messages == [question(A), answer(A), question(B)]


def test_the_view_has_each_turns_own_text_and_the_response_before_it(db):
    respond(db, A)
    respond(db, B, after=A, instructions=True)
    assert db.sql("SELECT id, previous_id, prompt, answer FROM conversations ORDER BY id") == [
        (A, None, f"user: <question {A}>", f"<answer {A}>"),
        (B, A, f"system: <instructions {B}>\nuser: <question {B}>", f"<answer {B}>"),
    ]


def as_an_older_release_reads(db, name):
    [(request,)] = db.sql(f"SELECT request FROM job_contents WHERE job_id = '{name}'")
    return msgspec.json.decode(request, type=JobRequest)


@pytest.mark.parametrize("leaves_by", ["stopping", "silence"])
def test_history_is_shared_only_once_older_workers_have_gone(db, leaves_by):
    db.heartbeat("older", model="another", job_version=1)
    respond(db, A)
    whole = respond(db, B, after=A)
    request = as_an_older_release_reads(db, B)
    assert (request.version, request.chat.messages) == (1, whole)

    if leaves_by == "stopping":
        db.heartbeat("older", WorkerState.STOPPED, model="another", job_version=1)
    else:
        db.silence("older", workers.REPLACED_SECONDS + 1)
    assert respond(db, C, after=B) == [*whole, answer(B), question(C)]
    assert db.sql("SELECT job_version FROM jobs ORDER BY id") == [(1,), (1,), (2,)]
    with pytest.raises(msgspec.ValidationError):
        as_an_older_release_reads(db, C)


async def test_a_job_that_waits_for_a_newer_worker_has_the_models_defaults(db, store):
    older = {"model": "o", "job_version": 1, "sampling_defaults": {"temperature": 0.3}}
    body = {"model": "o", "input": "Hello", "background": True}
    async with InProcess.open(db, store) as server:
        db.heartbeat("w", WorkerState.STOPPED)
        db.heartbeat("older", **older)
        await server.gateway.fleet.refresh()
        first = await server.call("POST", "/responses", json=body)
        server.complete(1)
        db.heartbeat("older", WorkerState.STOPPED, **older)
        await server.gateway.fleet.refresh()
        body["previous_response_id"] = first["id"]
        second = await server.call("POST", "/responses", json=body)
    assert db.sql("SELECT pool FROM jobs WHERE job_version = 2") == [(None,)]
    assert db(records.read_request, second["id"]).sampling.temperature == 0.3
    assert second["temperature"] == 0.3


def test_the_sweep_completes_an_older_releases_purge(db):
    respond(db, A, image="photo")
    respond(db, B, after=A)
    db(purging.purge, [A], JOB_EVENTS_ONLY)
    db.sql("UPDATE jobs SET content = 'purged' RETURNING id")
    db.sql("DELETE FROM job_contents RETURNING job_id")
    assert stored_content(db)
    assert [db(purging.purge_undelivered, 30) for _ in "12"] == [1, 0]
    assert stored_content(db) == set()


def test_the_sweep_deletes_the_turn_of_a_job_that_an_older_release_purged(db):
    respond(db, A)
    respond(db, B, after=A, keep_content=False)
    db(purging.purge, [B], JOB_EVENTS_ONLY)
    db.sql("UPDATE jobs SET content = 'purged' RETURNING id")
    db.sql("DELETE FROM job_contents RETURNING job_id")
    assert stored_content(db) == content_of([question(A), answer(A)])
    assert [db(purging.purge_undelivered, 30) for _ in "12"] == [1, 0]
    assert stored_content(db) == set()


def grow_chain(db, name, length):
    """A chain of answered jobs with their turns, written directly because that is quicker."""
    respond(db, name)
    ids = [f"{name}{n}" for n in range(length)]
    with db.database.writing() as connection:
        row = connection.execute(schema.jobs.select().filter_by(id=name)).mappings().one()
        links = list(zip(ids, [None, *ids], strict=False))
        turns = [{"id": id, "parent_id": parent} for id, parent in links]
        connection.execute(schema.turns.insert().values(root_id=ids[0], messages="[]"), turns[:-1])
        jobs = [{**row, "id": id, "history_id": parent, "turn_id": id} for id, parent in links]
        jobs[-1]["turn_id"] = None
        connection.execute(schema.jobs.insert(), jobs)
    return ids


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("order", [list, reversed])
def test_deleting_a_chain_takes_work_in_proportion_to_its_length(db, order):
    """SQLite counts its own steps, so this needs no clock."""

    def steps_to_delete(name, length):
        ids, steps = grow_chain(db, name, length), count()
        with db.database.writing() as connection:
            driver = connection.connection.dbapi_connection
            driver.set_progress_handler(lambda: next(steps) < 0, 10)
            for id in order(ids):
                purging.purge(connection, [id], JOB_EVENTS_ONLY)
            driver.set_progress_handler(None, 0)
        assert not db.sql("SELECT 1 FROM turns")
        return next(steps)

    assert steps_to_delete("long", 200) < 11 * steps_to_delete("short", 20)


def test_the_longest_chain_is_released_by_a_few_statements(db):
    *earlier, last = grow_chain(db, A, RequestLimits().max_messages // 2)
    db(purging.purge, earlier, JOB_EVENTS_ONLY)
    statements = []
    event.listen(db.database.engine, "before_execute", lambda *call: statements.append(call))
    db(purging.purge, [last], JOB_EVENTS_ONLY)
    assert len(statements) < 20
    assert not db.sql("SELECT 1 FROM turns")


@pytest.fixture
def pg(postgresql):
    with closing(Database(postgresql.new_database())) as database:
        radixq_migrations.upgrade(database)
        yield Harness(database)


def overlap(db, first, second):
    """Run the second operation while the first one's transaction is open."""
    with ThreadPoolExecutor(1) as executor:
        with db.database.writing() as connection:
            first[0](connection, *first[1:])
            other = executor.submit(db, *second)
            eventually(lambda: other.done() or db.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        other.result()


@pytest.mark.slow
def test_no_two_transactions_lose_or_leak_content(pg):
    """Of the tree a - b - (c - d, e), only `d` and `e` are left when the transactions begin."""
    steps = ["delete d", "delete e", "continue b", "continue d", "continue d again"]
    for pair in permutations(steps, 2):
        a, b, c, d, e, x, y, z = (new_id("resp_") for _ in range(8))
        parents = {a: None, b: a, c: b, d: c, e: b}
        prompts = {name: respond(pg, name, after, image=name) for name, after in parents.items()}
        late = {name: prepare(pg, name, after) for name, after in {x: b, y: d, z: d}.items()}
        pg(purging.purge, [a, b, c, *[e] * ("delete e" not in pair)], JOB_EVENTS_ONLY)
        operations = [(purging.purge, [d], JOB_EVENTS_ONLY), (purging.purge, [e], JOB_EVENTS_ONLY)]
        operations += [(lifecycle.accept, job) for job in late.values()]
        overlap(pg, *(operations[steps.index(step)] for step in pair))

        accepted = [name for name in late if pg(records.read, name)]
        needed = set()
        for name in accepted:
            assert run(pg, name) == late[name].request.chat.messages, pair
            needed |= content_of([*late[name].request.chat.messages, answer(name)])
        if "delete d" not in pair:
            needed |= content_of([*prompts[d], answer(d)])
        assert stored_content(pg) == needed, pair
        pg(purging.purge, [d, *accepted], JOB_EVENTS_ONLY)
        assert stored_content(pg) == set(), pair


@pytest.mark.slow
@pytest.mark.parametrize("has_turn", [False, True])
def test_deleting_a_response_while_its_branches_come_and_go_leaks_nothing(pg, has_turn):
    steps = ["delete b", "continue b", "continue b again", *["delete c"] * has_turn]
    for pair in permutations(steps, 2):
        a, b, c, x, y = (new_id("resp_") for _ in range(5))
        for name, after in [(a, None), (b, a), *[(c, b)] * has_turn]:
            respond(pg, name, after, image=name)
        late = {name: prepare(pg, name, b) for name in (x, y)}
        pg(purging.purge, [a], JOB_EVENTS_ONLY)
        operations = [
            (purging.purge, [b], JOB_EVENTS_ONLY),
            *((lifecycle.accept, job) for job in late.values()),
        ]
        operations.append((purging.purge, [c], JOB_EVENTS_ONLY))
        overlap(pg, *(operations[steps.index(step)] for step in pair))

        for name in late:
            if pg(records.read, name):
                assert run(pg, name) == late[name].request.chat.messages, pair
        # Purging a job again could hide what the race left behind.
        rest = [name for name, step in {b: "delete b", c: "delete c"}.items() if step not in pair]
        pg(purging.purge, [x, y, *rest], JOB_EVENTS_ONLY)
        assert stored_content(pg) == set(), pair


@pytest.mark.slow
def test_group_commits_that_continue_the_same_responses_do_not_wait_for_each_other(pg):
    def accept_then_purge(connection, arriving, delivered):
        connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")
        for job in arriving:
            lifecycle.accept(connection, job)
        for name in delivered:
            purging.purge(connection, [name], JOB_EVENTS_ONLY)

    def group(*earlier):
        arriving = [prepare(pg, new_id("resp_"), after, keep_content=False) for after in earlier]
        delivered = [new_id("resp_") for _ in earlier]
        for name, after in zip(delivered, earlier, strict=True):
            respond(pg, name, after, keep_content=False)
        return arriving, delivered

    respond(pg, A, image="photo")
    respond(pg, B)
    respond(pg, C, after=B)
    groups = [group(A, B, C), group(C, B, A)]
    with pg.database.writing() as first, pg.database.writing() as second:
        accept_then_purge(first, *groups[0])
        accept_then_purge(second, *groups[1])

    pg(purging.purge, [A, B, C], JOB_EVENTS_ONLY)
    for job in (job for arriving, _ in groups for job in arriving):
        assert run(pg, job.id) == job.request.chat.messages
        pg(purging.purge, [job.id], JOB_EVENTS_ONLY)
    assert stored_content(pg) == set()


@pytest.mark.slow
def test_postgresql_keeps_no_samples_of_turns_and_vacuums_them_like_other_content(pg):
    respond(pg, A)
    respond(pg, B, after=A)
    pg(lambda connection: connection.exec_driver_sql("ANALYZE turns"))
    sampled = pg.sql("SELECT attname FROM pg_stats WHERE tablename = 'turns' ORDER BY 1")
    assert sampled == [("id",), ("parent_id",), ("root_id",), ("size",)]
    options = """
        SELECT heap.reloptions, toast.reloptions
        FROM pg_class heap JOIN pg_class toast ON toast.oid = heap.reltoastrelid
        WHERE heap.relname = '{}'
    """
    assert pg.sql(options.format("turns")) == pg.sql(options.format("job_contents"))
