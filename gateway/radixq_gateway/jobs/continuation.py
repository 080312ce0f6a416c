"""A job that continues the conversation of an earlier one."""

from dataclasses import replace

from radixq_gateway.auth.keyring import Caller
from radixq_gateway.dialects.openai.responses.history import continued, conversation
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import is_id
from radixq_shared.jobs import ChatPrompt
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.jobs import images, records
from radixq_shared.store.jobs.lifecycle import Content, NewJob


async def continue_from(
    job: NewJob, earlier_id: str, caller: Caller, store: Store, limits: RequestLimits
) -> NewJob:
    """The job gets its own copy of the conversation, so it outlives the earlier response."""
    param = "previous_response_id"
    missing = RequestError(
        f"The response {earlier_id!r} is not stored.",
        code="previous_response_not_found",
        status=404,
        param=param,
    )
    earlier = await store.read(records.read, earlier_id, caller.sees) if is_id(earlier_id) else None
    if not earlier or earlier.endpoint != job.endpoint or earlier.content != Content.KEPT:
        raise missing
    if earlier.outcome is None or earlier.outcome.error:
        refuse(param, f"names a response that is {earlier.status}")
    if (asked := await store.read(records.read_request, earlier_id)) is None:
        raise missing
    history = conversation(asked, earlier.options)
    request = continued(job.request, job.options, history, earlier.outcome)
    messages = sum(len(p.messages) for p in request.prompts if isinstance(p, ChatPrompt))
    enforce(limits, "max_messages", messages, param)
    enforce(limits, "max_images", len(request.images), param)
    wanted = {image.sha256 for image in asked.images}
    size = sum(len(data) for key, data in job.images.items() if key not in wanted)
    size += await store.read(images.total_bytes, wanted) if wanted else 0
    enforce(limits, "max_body_bytes", size, param)
    files = await store.read(images.read, wanted) if wanted else {}
    if len(files) < len(wanted):
        raise missing
    return replace(job, request=request, images=files | job.images)
