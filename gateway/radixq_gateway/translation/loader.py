"""What the resolver needs for each kind of `PartSource`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from radixq_gateway.translation.draft import Draft, PartSource
from radixq_shared.jobs import ImageRef

Parts = Sequence[str | ImageRef | PartSource]  # a source here is left for a later loader
SourceT = TypeVar("SourceT", bound=PartSource, contravariant=True)


class Loaded(NamedTuple):
    parts: list[Parts]  # for each source
    files: dict[str, bytes]  # the images that those parts refer to, by SHA-256


class Loader(Protocol[SourceT]):
    async def load(self, sources: Sequence[SourceT], draft: Draft, tenant: str | None) -> Loaded:
        """Load all of a draft's sources of one kind, or raise `RequestError`.

        The caller may read only what `tenant` has stored. An admin's is None.
        """

    async def close(self) -> None: ...
