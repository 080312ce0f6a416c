"""Turns a draft into a job's request, by replacing each source with text and images."""

from collections.abc import Mapping, Sequence
from typing import Any

from radixq_gateway.translation.draft import ChatDraft, Draft, DraftMessage, DraftPrompt, PartSource
from radixq_gateway.translation.loader import Loader, Parts
from radixq_shared.jobs import (
    ChatPrompt,
    ImageRef,
    JobRequest,
    Message,
    Prompt,
    TextPrompt,
    TokenPrompt,
)


class Resolver:
    def __init__(self, loaders: Mapping[type[PartSource], Loader[Any]]) -> None:
        self._loaders = loaders

    async def resolve(
        self, draft: Draft, tenant: str | None
    ) -> tuple[JobRequest, dict[str, bytes]]:
        """The request, and its image files by SHA-256."""
        by_kind: dict[type[PartSource], list[PartSource]] = {}
        for source in draft.sources:
            by_kind.setdefault(type(source), []).append(source)
        parts: dict[PartSource, Parts] = {}
        files: dict[str, bytes] = {}
        for kind, sources in by_kind.items():
            loaded = await self._loaders[kind].load(sources, draft, tenant)
            parts.update(zip(sources, loaded.parts, strict=True))
            files |= loaded.files
        return expand(draft, parts), files

    async def close(self) -> None:
        for loader in self._loaders.values():
            await loader.close()


def expand(draft: Draft, parts: Mapping[PartSource, Parts]) -> JobRequest:
    """`parts` has what each of the draft's sources became."""

    def expanded(given: Sequence[str | PartSource]) -> list[str | ImageRef]:
        return [each for p in given for each in ((p,) if isinstance(p, str) else parts[p])]

    def message(m: DraftMessage) -> Message:
        calls = list(m.tool_calls)
        return Message(m.role, expanded(m.parts), m.name, calls, m.tool_call_id, m.reasoning)

    def prompt(p: DraftPrompt) -> Prompt:
        if isinstance(p, TokenPrompt):
            return p
        if isinstance(p, ChatDraft):
            return ChatPrompt([*map(message, p.messages)], p.tools, p.template_variables)
        return TextPrompt(p.text, [i for i in expanded(p.sources) if isinstance(i, ImageRef)])

    return JobRequest(
        [*map(prompt, draft.prompts)],
        draft.sampling,
        stream=draft.stream,
        constraint=draft.constraint,
        echo=draft.echo,
        task=draft.task,
        dimensions=draft.dimensions,
    )
