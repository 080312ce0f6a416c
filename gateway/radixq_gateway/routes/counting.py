"""What every route that counts, encodes or decodes tokens does, whatever its dialect."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request

from radixq_gateway.fleet.placement import require_task
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.routes.allowed_models import find_model
from radixq_gateway.routes.context import caller_of, dialects_of, gateway_of
from radixq_gateway.translation.draft import Draft
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.pools import ServedModel
from radixq_shared.tokenizing import Detokenize, Tokenize, Tokens


async def count_tokens(request: Request, endpoint: Endpoint, draft: Draft) -> int:
    """The `prompt_tokens` that the endpoint would report for the draft, if it fitted."""
    model = await find_model(request, draft.model)
    model = await gateway_of(request).fleet.once_known(model)
    require_task(model, endpoint, dialects_of(request))
    return (await tokenize(request, endpoint, draft, model)).count


async def tokenize(
    request: Request,
    endpoint: Endpoint,
    draft: Draft,
    model: ServedModel,
    *,
    with_ids: bool = False,
    with_spellings: bool = False,
    add_special_tokens: bool | None = None,
) -> Tokens:
    """Build the draft's job, and have a worker encode its prompts. The job is never stored."""
    gateway = gateway_of(request)
    report_ignored(request, draft.ignored)
    try:
        async with _turn(request):
            job = await gateway.builder.prepare(endpoint, draft, model, caller_of(request))
            query = Tokenize(
                tenant=job.tenant,
                request=job.request,
                image_sizes=await asyncio.to_thread(_sizes, job.images) if job.images else {},
                with_ids=with_ids,
                with_spellings=with_spellings,
                add_special_tokens=add_special_tokens,
            )
            return await gateway.tokenizers.tokenize(model, query)
    except RequestError as error:
        error.failure = endpoint.rename_param(error.failure)
        raise


async def detokenize(request: Request, model: ServedModel, token_ids: list[int]) -> str:
    async with _turn(request):
        query = Detokenize(token_ids, tenant=caller_of(request).tenant)
        return await gateway_of(request).tokenizers.detokenize(model, query)


@asynccontextmanager
async def _turn(request: Request) -> AsyncIterator[None]:
    gateway = gateway_of(request)
    async with gateway.drain.end.enforced(), gateway.counting_limits.turn(caller_of(request)):
        yield


def _sizes(files: dict[str, bytes]) -> dict[str, tuple[int, int]]:
    return {sha256: image_files.shown_size(data) for sha256, data in files.items()}
