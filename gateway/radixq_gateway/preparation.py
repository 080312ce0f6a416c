"""From a dialect's draft to a job that can be stored, for requests and batch lines alike."""

from dataclasses import replace

from radixq_gateway.access import Caller
from radixq_gateway.dialects import responses
from radixq_gateway.dialects.base import Dialect, Draft
from radixq_gateway.dialects.parameters import refuse
from radixq_gateway.dialects.parsing import enforce
from radixq_gateway.images.intake import ImageIntake
from radixq_gateway.placement import place, takes_no_images
from radixq_gateway.quotas import estimate_tokens
from radixq_shared.errors import RequestError
from radixq_shared.ids import is_id, new_id
from radixq_shared.jobs import ChatPrompt
from radixq_shared.pools import ServedModel
from radixq_shared.settings import Intake
from radixq_shared.store import Store, images, records
from radixq_shared.store.jobs import Content, NewJob


class Preparer:
    def __init__(self, limits: Intake, store: Store) -> None:
        self._limits = limits
        self._store = store
        self._images = ImageIntake(limits)

    async def prepare(
        self, dialect: Dialect, draft: Draft, model: ServedModel, caller: Caller
    ) -> NewJob:
        if draft.images and not model.accepts_images:
            raise takes_no_images(model, draft.images[0].param)
        request, files = await self._images.resolve(draft)
        job = NewJob(
            id=new_id(dialect.id_prefix),
            endpoint=dialect.endpoint,
            model=model.name,
            request=request,
            images=files,
            metadata=draft.metadata,
            options=draft.options,
            open_options=draft.open_options,
            keep_content=draft.keep_content,
            cache_key=draft.cache_key,
            tenant=caller.tenant,
            key_name=caller.key_name,
        )
        if draft.continues is not None:
            job = await self._continue(job, draft.continues, caller)
        return place(replace(job, estimated_tokens=estimate_tokens(job.request)), model)

    async def close(self) -> None:
        await self._images.close()

    async def _continue(self, job: NewJob, earlier_id: str, caller: Caller) -> NewJob:
        """The job gets its own copy of the conversation, so it outlives the earlier response."""
        param, store = "previous_response_id", self._store
        missing = RequestError(
            f"The response {earlier_id!r} is not stored.",
            code="previous_response_not_found",
            status=404,
            param=param,
        )
        earlier = (
            await store.read(records.read, earlier_id, caller.sees) if is_id(earlier_id) else None
        )
        if not earlier or earlier.endpoint != job.endpoint or earlier.content != Content.KEPT:
            raise missing
        if earlier.outcome is None or earlier.outcome.error:
            refuse(param, f"names a response that is {earlier.status}")
        if (asked := await store.read(records.read_request, earlier_id)) is None:
            raise missing
        history = responses.conversation(asked, earlier.options)
        request = responses.continued(job.request, job.options, history, earlier.outcome)
        messages = sum(len(p.messages) for p in request.prompts if isinstance(p, ChatPrompt))
        enforce(self._limits, "max_messages", messages, param)
        enforce(self._limits, "max_images", len(request.images), param)
        wanted = {image.sha256 for image in asked.images}
        size = sum(len(data) for key, data in job.images.items() if key not in wanted)
        size += await store.read(images.total_bytes, wanted) if wanted else 0
        enforce(self._limits, "max_body_bytes", size, param)
        files = await store.read(images.read, wanted) if wanted else {}
        if len(files) < len(wanted):
            raise missing
        return replace(job, request=request, images=files | job.images)
