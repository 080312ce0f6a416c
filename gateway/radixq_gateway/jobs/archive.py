"""The store as an `Archive`, for one request."""

from collections.abc import Collection
from typing import TypeVar

import msgspec
from sqlalchemy import Connection

from radixq_gateway.images.stored import image_urls
from radixq_gateway.translation.archive import PastJob
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import RequestError
from radixq_shared.ids import is_id
from radixq_shared.jobs import JobRequest
from radixq_shared.settings import RequestLimits
from radixq_shared.store.conversations import conversations, items
from radixq_shared.store.jobs import records
from radixq_shared.store.jobs.lifecycle import Content

# A short reference can name a large job, so reading is limited to this many of the largest body.
MAX_BODIES_READ = 4

T = TypeVar("T")


class StoredArchive:
    def __init__(
        self, connection: Connection, endpoint: str, tenant: str | None, limits: RequestLimits
    ) -> None:
        self.limits = limits
        self._connection = connection
        self._endpoint = endpoint
        self._tenant = tenant
        self._jobs: dict[str, PastJob | None] = {}
        self._bytes_left = MAX_BODIES_READ * limits.max_body_bytes

    def job(self, id: str) -> PastJob | None:
        if id not in self._jobs:
            job = records.read(self._connection, id, self._tenant) if is_id(id) else None
            if job and job.endpoint == self._endpoint and job.content == Content.KEPT:
                outcome = job.outcome and job.outcome.without_logprobs()
                self._jobs[id] = self._counted(PastJob(job.options, outcome))
        return self._jobs.setdefault(id, None)

    def request(self, job_id: str) -> JobRequest | None:
        if self.job(job_id) is None:
            return None
        return self._counted(records.read_request(self._connection, job_id))

    def image_urls(self, keys: Collection[str]) -> dict[str, str]:
        return self._counted(image_urls(self._connection, keys)) if keys else {}

    def conversation(self, id: str) -> list[Json] | None:
        if not (is_id(id) and conversations.read(self._connection, id, self._tenant)):
            return None
        size = items.total_bytes(self._connection, id)
        enforce(self.limits, "max_body_bytes", size, "conversation")
        return items.read_all(self._connection, id)

    def conversation_item(self, id: str) -> Json | None:
        return self._counted(items.find(self._connection, id, self._tenant))

    def _counted(self, value: T) -> T:
        self._bytes_left -= len(msgspec.json.encode(value))
        if self._bytes_left < 0:
            message = (
                f"The stored requests that this one refers to hold more than {MAX_BODIES_READ} "
                "times --max-body-bytes. Send the items themselves."
            )
            raise RequestError(message, code="limit_exceeded")
        return value
