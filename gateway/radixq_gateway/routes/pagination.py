"""Paged lists: `limit`, `after` and `order` in, and a page out."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response

from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.translation.json_pieces import Deferred
from radixq_shared.errors import refuse
from radixq_shared.store.jobs.records import StoredJob

Limit = Annotated[int, Query(ge=1, le=100)]
Order = Literal["asc", "desc"]
# A value to look for in SQL, where PostgreSQL would refuse a NUL.
Name = Annotated[str | None, Query(max_length=1000, pattern=r"^[^\x00]*$")]


def page_response(items: Sequence[Any], has_more: bool, **more: Any) -> Response:
    return _page([item["id"] for item in items], items, has_more, **more)


def page_of_jobs(
    jobs: list[StoredJob], has_more: bool, item: Callable[[StoredJob], object]
) -> Response:
    return _page([job.id for job in jobs], Deferred(lambda: map(item, jobs)), has_more)


def _page(ids: list[str], data: object, has_more: bool, **more: Any) -> Response:
    first, last = (ids[0], ids[-1]) if ids else (None, None)
    ends = {"first_id": first, "last_id": last, "has_more": has_more}
    return JsonResponse({"object": "list", "data": data, **ends, **more})


def numbered_page(
    prefix: str, total: int, limit: int, after: str | None, order: Order
) -> tuple[list[tuple[str, int]], bool]:
    """The ids and indexes on one page of a job's messages, and whether there are more."""
    entries = [(f"{prefix}-{index}", index) for index in range(total)]
    if order == "desc":
        entries.reverse()
    if after is not None:
        ids = [id for id, _ in entries]
        if after not in ids:
            refuse("after", "is not in this list")
        entries = entries[ids.index(after) + 1 :]
    return entries[:limit], len(entries) > limit
