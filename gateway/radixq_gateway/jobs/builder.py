"""From a dialect's draft to a job that can be stored, for requests and batch lines alike."""

from dataclasses import replace

from sqlalchemy import Connection

from radixq_gateway.auth.keyring import Caller
from radixq_gateway.file_parts import FileLoader
from radixq_gateway.fleet.placement import place, takes_no_images
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.jobs import conversations
from radixq_gateway.jobs.archive import StoredArchive
from radixq_gateway.jobs.continuation import continue_from
from radixq_gateway.jobs.estimates import with_estimates
from radixq_gateway.jobs.resolver import Resolver
from radixq_gateway.jobs.result_limit import within_result_limit
from radixq_gateway.translation.draft import (
    Audience,
    ChatDraft,
    Draft,
    DraftMessage,
    FileSource,
    ImageSource,
)
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared.ids import new_id
from radixq_shared.jobs import Sampling
from radixq_shared.pools import Needs, ServedModel
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.jobs.lifecycle import NewJob


class JobBuilder:
    def __init__(self, limits: RequestLimits, store: Store) -> None:
        self._limits = limits
        self._store = store
        self._resolver = Resolver(
            {FileSource: FileLoader(limits, store), ImageSource: ImageLoader(limits)}
        )

    async def prepare(
        self, endpoint: Endpoint, draft: Draft, model: ServedModel, caller: Caller
    ) -> NewJob:
        if draft.turn:
            await conversations.settle(self._store, draft.turn.conversation_id, endpoint)
        if draft.recall:
            draft = await self._store.read(self._recall, endpoint, draft, caller)
        if not model.accepts_images:
            for source in draft.sources:
                if isinstance(source, ImageSource):
                    raise takes_no_images(model, source.param)
        draft = replace(draft, audience=_audience(model, draft))
        request, files = await self._resolver.resolve(draft, caller.sees)
        request = within_result_limit(request, model.context_length, self._limits.max_result_values)
        job = NewJob(
            id=new_id(endpoint.id_prefix),
            endpoint=endpoint.path,
            model=model.name,
            requested_model=draft.model,
            request=request,
            images=files,
            metadata=draft.metadata,
            end_user=draft.end_user,
            options=draft.options,
            open_options=draft.open_options,
            keep_content=draft.keep_content,
            cache_key=draft.cache_key,
            tenant=caller.tenant,
            key_name=caller.key_name,
            has_budget=caller.has_budget,
        )
        if draft.continues is not None:
            assert endpoint.continuation
            job = await self._store.read(
                continue_from, job, draft.continues, caller, endpoint.continuation, self._limits
            )
        if draft.turn:
            job = await self._store.read(conversations.join, job, draft.turn)
        return place(with_estimates(job, model.context_length), model)

    async def check(self, messages: list[DraftMessage], caller: Caller) -> None:
        """Refuse now the images and files for which every job with these messages would be."""
        draft = Draft(model="", prompts=[ChatDraft(messages)], sampling=Sampling())
        await self._resolver.resolve(draft, caller.sees)

    def _recall(
        self, connection: Connection, endpoint: Endpoint, draft: Draft, caller: Caller
    ) -> Draft:
        assert draft.recall
        archive = StoredArchive(connection, endpoint.path, caller.sees, self._limits)
        whole = conversations.shorten(draft.recall(archive), self._limits)
        return endpoint.within_limits(whole, self._limits)

    async def close(self) -> None:
        await self._resolver.close()


def _audience(model: ServedModel, draft: Draft) -> Audience:
    """A model that has no worker just now is taken to be what its last worker was."""
    pools = model.live(Needs(draft.task)) or [model.main]
    accepts_images = any(each.pool.accepts_images for each in pools)
    return Audience(model.name, accepts_images, model.context_length)
