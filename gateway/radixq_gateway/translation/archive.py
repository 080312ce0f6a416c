"""What a request may refer to, of all that its tenant has stored."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

from radixq_shared.jobs import JobRequest, Outcome
from radixq_shared.settings import RequestLimits


class PastJob(NamedTuple):
    options: dict[str, Any]
    outcome: Outcome | None  # without logprobs


class Archive(Protocol):
    """Each method gives None for what is gone or another tenant's.

    One request may read only so much, after which a method raises `RequestError`.
    """

    limits: RequestLimits

    def job(self, id: str) -> PastJob | None:
        """One of the same endpoint's."""

    def request(self, job_id: str) -> JobRequest | None: ...

    def image_urls(self, keys: Collection[str]) -> dict[str, str]:
        """The images of a `request`, as data URLs by SHA-256."""

    def conversation(self, id: str) -> list[dict[str, Any]] | None:
        """Its items."""

    def conversation_item(self, id: str) -> dict[str, Any] | None: ...
