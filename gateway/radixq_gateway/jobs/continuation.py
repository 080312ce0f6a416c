"""A job that continues the conversation of an earlier job."""

from msgspec import structs
from sqlalchemy import Connection

from radixq_gateway.auth.keyring import Caller
from radixq_gateway.jobs.shortening import shortened
from radixq_gateway.translation.endpoint import ContinuationRules
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import refuse
from radixq_shared.ids import is_id, new_id
from radixq_shared.jobs import SHARED_HISTORY_VERSION, Choice, Message
from radixq_shared.settings import RequestLimits
from radixq_shared.store import workers
from radixq_shared.store.jobs import images, records, requests
from radixq_shared.store.jobs.lifecycle import Content, NewJob
from radixq_shared.store.jobs.requests import History
from radixq_shared.store.jobs.turns import Turn
from radixq_shared.truncation import drops_turns


def continue_from(
    connection: Connection,
    job: NewJob,
    earlier_id: str,
    caller: Caller,
    rules: ContinuationRules,
    limits: RequestLimits,
) -> NewJob:
    """The job with the earlier conversation and its answer inserted after the instructions.

    The result has every message and image, so it can be accepted even if the earlier job is
    deleted first. The store leaves out whatever it holds already.
    """
    earlier = records.read(connection, earlier_id, caller.sees) if is_id(earlier_id) else None
    if not earlier or earlier.endpoint != job.endpoint or earlier.content != Content.KEPT:
        raise rules.not_stored(earlier_id)
    if earlier.outcome is None or earlier.outcome.error:
        refuse(rules.param, f"names a job that is {earlier.status}")
    if (stored := requests.read(connection, earlier_id)) is None:
        raise rules.not_stored(earlier_id)

    inherited = stored.with_history.chat.messages[rules.count_instructions(earlier.options) :]
    messages = [*inherited, *map(_reply, earlier.outcome.choices)]
    start = rules.count_instructions(job.options)
    request = requests.splice(job.request, start, 0, messages)
    keys = {image.sha256 for image in request.images} - job.images.keys()
    files = job.images | (images.read(connection, keys) if keys else {})
    if not keys <= files.keys():
        raise rules.not_stored(earlier_id)

    job = structs.replace(job, request=request, images=files)
    last_turn = Turn(earlier.id, stored.history_id, messages[stored.history_length :])
    history = History(last_turn, start, len(messages))
    if drops_turns(request.truncation):
        job, history = _shorten(job, history, limits)
    enforce(limits, "max_messages", len(job.request.chat.messages), rules.param)
    enforce(limits, "max_images", len(job.request.images), rules.param)
    enforce(limits, "max_body_bytes", sum(map(len, job.images.values())), rules.param)
    return sharing(connection, job, history) if history.length else job


def _shorten(job: NewJob, history: History, limits: RequestLimits) -> tuple[NewJob, History]:
    """What is left of a history that has lost its beginning is stored anew."""
    whole, start = job.request.chat.messages, history.start
    messages, left = shortened(whole, range(start, start + history.length), limits, job.images)
    if len(messages) == len(whole):
        return job, history
    request = requests.splice(job.request, 0, len(whole), messages)
    files = {image.sha256: job.images[image.sha256] for image in request.images}
    root = Turn(new_id("turn_"), None, messages[start : left.stop])
    return structs.replace(job, request=request, images=files), History(root, start, len(left))


def sharing(connection: Connection, job: NewJob, history: History) -> NewJob:
    """The job, to be stored without the history that other jobs have too."""
    # During an upgrade, an older gateway may hand any job to an older worker, or read it itself.
    # Older workers are stopped last, so until then each job is stored with its whole conversation.
    if not workers.all_support(connection, SHARED_HISTORY_VERSION):
        return job
    version = max(job.request.version, SHARED_HISTORY_VERSION)
    request = structs.replace(job.request, version=version)
    return structs.replace(job, request=request, history=history)


def _reply(choice: Choice) -> Message:
    return Message(
        "assistant", [choice.text], tool_calls=choice.tool_calls, reasoning=choice.reasoning
    )
