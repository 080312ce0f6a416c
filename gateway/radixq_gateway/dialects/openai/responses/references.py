"""`item_reference`: an item that is given by its id.

An id says which response has the item, so no index of them is needed.
"""

import re
from collections.abc import Iterator
from copy import deepcopy

import msgspec

from radixq_gateway.dialects.openai.responses.input import (
    Item,
    ItemReference,
    Located,
    SentItem,
    stored_item,
)
from radixq_gateway.dialects.openai.responses.messages import image_parts, input_items
from radixq_gateway.dialects.openai.responses.output_items import output_items
from radixq_gateway.translation.archive import Archive
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import RequestError

# Such as `msg_X` and `fc_1_X` in the output of `resp_X`, and `item_X-0` in its input.
ITEM_ID = re.compile(r"[a-z]{2,4}_(?:[0-9]{1,6}_)?(?P<job>[0-9a-f]{37})(?:-(?P<index>[0-9]{1,6}))?")


def dereferenced(items: list[SentItem], param: str, archive: Archive) -> Iterator[Located]:
    """Without hosted tools' items."""
    finder, size = _Finder(archive), 0
    for index, item in enumerate(items):
        place = f"{param}[{index}]"
        if isinstance(item, Item):
            yield place, item
        elif isinstance(item, ItemReference):
            if (found := finder.find(item.id)) is None:
                raise _not_stored(item.id, place)
            size += len(msgspec.json.encode(found))
            enforce(archive.limits, "max_body_bytes", size, param)
            yield place, stored_item(found)


class _Finder:
    """It reads each response once, however many of its items are named."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._outputs: dict[str, dict[str, Json]] = {}
        self._inputs: dict[str, list[Json]] = {}

    def find(self, id: str) -> Json | None:
        if not (match := ITEM_ID.fullmatch(id)):
            return None
        response_id = f"resp_{match['job']}"
        if match["index"] and id.startswith("item_"):
            found = self._input(response_id, int(match["index"]))
        else:
            found = self._output(response_id).get(id)
        return found | {"id": id} if found else self._archive.conversation_item(id)

    def _output(self, response_id: str) -> dict[str, Json]:
        if response_id not in self._outputs:
            options, outcome = self._archive.job(response_id) or ({}, None)
            items = output_items(response_id, options, outcome) if outcome else []
            self._outputs[response_id] = {item["id"]: item for item in items}
        return self._outputs[response_id]

    def _input(self, response_id: str, index: int) -> Json | None:
        if response_id not in self._inputs:
            job, request = self._archive.job(response_id), self._archive.request(response_id)
            self._inputs[response_id] = input_items(request, job.options) if job and request else []
        if index >= len(items := self._inputs[response_id]):
            return None
        item = deepcopy(items[index])
        pictures = image_parts([item])
        urls = self._archive.image_urls({part["image_url"] for part in pictures})
        for part in pictures:
            part["image_url"] = urls.get(part["image_url"])
        return item if all(part["image_url"] for part in pictures) else None


def _not_stored(id: str, param: str) -> RequestError:
    message = (
        f"The item {id!r} of the `item_reference` at `{param}` is not stored. Its response was "
        "deleted, has not ended or had `store: false`. Send the item itself."
    )
    return RequestError(message, code="item_not_found", status=404, param=param)
