"""A new kind of part needs only its source and its loader."""

from dataclasses import dataclass

from radixq_gateway.dialects.sglang.generate import GenerateRequest
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.jobs.resolver import Resolver
from radixq_gateway.translation.draft import ChatDraft, Draft, DraftMessage, ImageSource, PartSource
from radixq_gateway.translation.loader import Loaded
from radixq_shared.jobs import ImageRef, Sampling
from radixq_shared.settings import RequestLimits
from tests.support.chats import data_url, picture

RED = picture("red_circle")


@dataclass(frozen=True, eq=False)
class Slides(PartSource):
    titles: list[str]


class SlideLoader:
    async def load(self, sources, draft, tenant):
        parts = [[part for t in each.titles for part in (t, ImageRef(t))] for each in sources]
        return Loaded(parts, {title: tenant.encode() for each in sources for title in each.titles})

    async def close(self):
        pass


async def resolve(draft, **limits):
    resolver = Resolver({ImageSource: ImageLoader(RequestLimits(**limits)), Slides: SlideLoader()})
    try:
        return await resolver.resolve(draft, "ann")
    finally:
        await resolver.close()


async def test_each_source_is_replaced_where_it_stood():
    parts = ["See", Slides("p", ["a", "b"]), ImageSource("p", data_url(RED)), Slides("p", ["c"])]
    chat = ChatDraft([DraftMessage("user", parts)])
    request, files = await resolve(Draft(model="m", prompts=[chat], sampling=Sampling()))
    [message] = request.prompts[0].messages
    shown = [part if isinstance(part, str) else files[part.sha256] for part in message.parts]
    assert shown == ["See", "a", b"ann", "b", b"ann", RED, "c", b"ann"]


async def test_an_image_that_prompts_share_counts_once():
    draft = GenerateRequest(text=["a", "b", "c"], image_data=data_url(RED)).draft()
    request, files = await resolve(draft, max_images=1)
    assert [files[image.sha256] for image in request.images] == [RED] * 3
