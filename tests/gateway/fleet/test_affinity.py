"""Which worker a job is offered to."""

from collections import Counter
from contextlib import ExitStack

from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_gateway.fleet.cache_affinity import Affinity
from radixq_shared.jobs import ChatPrompt, ImageRef, JobRequest, Message, Sampling
from radixq_shared.pools import Occupancy
from radixq_shared.store.jobs.backlog import Flow, Load
from tests.support.stores import new_job

MANUAL = "Follow these rules. " * 200


class FixedFleet:
    def __init__(self, count=4, running=0):
        self.members = [Occupancy(f"w{number}", "m", 32, running) for number in range(count)]

    def workers(self, _):
        return self.members

    def slots(self, _):
        return sum(member.slots for member in self.members)


def chat(system, *turns, **changes):
    messages = [Message("system", [system])]
    for index, turn in enumerate(turns):
        parts = turn if isinstance(turn, list) else [turn]
        messages.append(Message("assistant" if index % 2 else "user", parts))
    return new_job(request=JobRequest([ChatPrompt(messages)], Sampling()), **changes)


def affinity_for(fleet, loads=None):
    backlog = BacklogPublisher(None, None, fleet, max_queued=1000)
    backlog.loads = loads or {}
    return Affinity(fleet, backlog.has_line, enabled=True)


def choices(jobs, fleet=None, loads=None):
    affinity = affinity_for(fleet or FixedFleet(), loads)
    return [affinity.assign(job).worker for job in jobs]


def test_a_conversation_stays_with_its_worker_however_long_it_gets():
    turns = [f"Turn {number}. " * 30 for number in range(201)]
    assert len(set(choices(chat("Be brief.", *turns[:n]) for n in range(1, 202, 2)))) == 1


def test_documents_images_and_keys_each_have_a_worker():
    for job in (
        lambda subject, question: chat("Be brief.", f"{subject} " * 300 + question),
        lambda subject, question: chat("", [question, ImageRef(f"{subject:064}")]),
        lambda subject, question: chat("", question, cache_key=str(subject)),
    ):
        chosen = choices(job(subject, f"{n}?") for n in range(10) for subject in range(40))
        assert chosen == chosen[:40] * 10
        assert len(set(chosen)) == 4


def test_a_common_prefix_spreads_and_conversations_behind_it_still_stay():
    first = [chat(MANUAL, f"Question {number}") for number in range(400)]
    second = [chat(MANUAL, f"Question {number}", "Answer", "And?") for number in range(400)]
    chosen = choices(first + second)
    assert min(Counter(chosen[50:400]).values()) > 60
    assert chosen[50:400] == chosen[450:]


def test_a_worker_that_leaves_moves_only_its_own_keys():
    jobs = [chat("", f"Question {number}") for number in range(200)]
    moves = set(zip(choices(jobs), choices(jobs, FixedFleet(3)), strict=True))
    assert {before for before, after in moves if before != after} == {"w3"}


def test_a_lone_worker_is_offered_jobs_until_it_is_full():
    job = chat("", "Hello")
    assert choices([job], FixedFleet(1, running=31)) == ["w0"]
    assert choices([job], FixedFleet(1, running=32)) == [None]
    assert choices([job], FixedFleet(0)) == [None]


def test_a_lone_workers_free_slot_goes_to_a_job_that_is_waiting():
    job = chat("", "Hello")

    def choice(flow, slots, ahead):
        return choices([job], FixedFleet(1, running=20), {flow: Load(slots, ahead)})[0]

    requests = Flow(job.model, job.tenant)
    assert choice(requests, slots=30, ahead=29) is None
    assert choice(requests, slots=100, ahead=100) is None  # they spilled from its own queue
    assert choice(requests, slots=30, ahead=30) == "w0"
    assert choice(requests, slots=21, ahead=20) == "w0"  # it has room for both
    assert choice(requests._replace(batch_id="batch"), slots=64, ahead=64) == "w0"
    assert choice(requests._replace(model="another"), slots=100, ahead=32) == "w0"


def test_a_detached_job_is_offered_only_for_the_sake_of_a_cache():
    job = chat("", "Hello")
    assert affinity_for(FixedFleet(1)).assign(job, is_detached=True).worker is None
    assert affinity_for(FixedFleet(2)).assign(job, is_detached=True).worker


def test_a_full_or_crowded_worker_is_passed_over():
    job = chat("", "Hello")
    assert choices([job], FixedFleet(running=32)) == [None]
    affinity = affinity_for(FixedFleet())
    with ExitStack() as open_requests:
        for _ in range(8):
            worker = affinity.assign(job).worker
            assert worker
            open_requests.enter_context(affinity.placed(worker, job.request.num_choices))
        assert affinity.assign(job).worker is None
    assert affinity.assign(job).worker == worker
