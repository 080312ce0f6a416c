"""Turns a draft into a job's request, by replacing each source with text and images."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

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
    required_version,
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
    request = JobRequest(
        [_prompt(prompt, parts) for prompt in draft.prompts],
        draft.sampling,
        stream=draft.stream,
        constraint=draft.constraint,
        echo=draft.echo,
        task=draft.task,
        dimensions=draft.dimensions,
        truncation=draft.truncation,
    )
    return structs.replace(request, version=required_version(request))


def _prompt(draft: DraftPrompt, parts: Mapping[PartSource, Parts]) -> Prompt:
    if isinstance(draft, TokenPrompt):
        return draft
    if isinstance(draft, ChatDraft):
        messages = [_message(message, parts) for message in draft.messages]
        return ChatPrompt(
            messages, draft.tools, draft.template_variables, draft.ending, draft.reasoning_effort
        )
    images = [p for source in draft.sources for p in parts[source] if isinstance(p, ImageRef)]
    return TextPrompt(draft.text, images)


def _message(draft: DraftMessage, parts: Mapping[PartSource, Parts]) -> Message:
    expanded: list[str | ImageRef] = []
    for part in draft.parts:
        expanded += (part,) if isinstance(part, str) else parts[part]
    calls = list(draft.tool_calls)
    return Message(draft.role, expanded, draft.name, calls, draft.tool_call_id, draft.reasoning)
