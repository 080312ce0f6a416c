"""A batch's first stage: finding its lines, and refusing a file that is not well formed."""

import asyncio
from dataclasses import dataclass, field

from sqlalchemy import Connection

from radixq_gateway.dialects.openai.batches import write
from radixq_gateway.dialects.openai.batches.lines import parse_line
from radixq_gateway.translation.endpoint import Endpoint
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Status
from radixq_shared.json_lines import layout_mistake
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.batch import batch_lines, batches, files
from radixq_shared.store.batch.batch_lines import Line
from radixq_shared.store.batch.batches import Batch, LineError, Stage

BLOCK_BYTES = 256 << 10
MAX_ERRORS = 100
_BOM = b"\xef\xbb\xbf"


@dataclass
class Scan:
    """What one block of the file holds."""

    last_number: int
    end: int
    lines: list[Line] = field(default_factory=list)
    errors: list[LineError] = field(default_factory=list)


async def check_some(store: Store, batch: Batch, endpoint: Endpoint, limits: RequestLimits) -> None:
    block = await store.read(_whole_lines, batch, limits.max_body_bytes)
    if block:
        start = Scan(batch.cursor, batch.checked_bytes)
        found = await asyncio.to_thread(scan, block, start, endpoint, limits)
        await store.write(_record, batch, found, limits)
    elif batch.lines:
        await store.write(batches.advance, batch, stage=Stage.LOADING, cursor=0)
    else:
        await store.write(_fail, batch, [LineError("empty_file", "The file has no requests.", 1)])


def scan(block: bytes, found: Scan, endpoint: Endpoint, limits: RequestLimits) -> Scan:
    """Only a line feed ends a line: JSON may hold other line breaks inside its strings."""
    for text in block.removesuffix(b"\n").split(b"\n"):
        number, start = found.last_number + 1, found.end
        found.last_number, found.end = number, start + len(text) + 1
        if len(found.errors) < MAX_ERRORS and text.removeprefix(_BOM).strip():
            try:
                enforce(limits, "max_body_bytes", len(text))
                custom_id, _ = parse_line(text, endpoint, limits)
                found.lines.append(Line(number, custom_id, start, len(text)))
            except RequestError as error:
                is_unread = error.failure.code in ("invalid_json", "limit_exceeded")
                if not (mistake := is_unread and layout_mistake(text.removeprefix(_BOM))):
                    found.errors.append(_line_error(number, error))
                    continue
                if not any(each.message.endswith(mistake) for each in found.errors):
                    message = f"Line {number}: {mistake}"
                    found.errors.append(LineError("invalid_json", message, number))
                if not found.lines:  # then the rest of the file is in no better shape
                    break
    return found


def _whole_lines(connection: Connection, batch: Batch, longest: int) -> bytes:
    """The next lines, or the start of one that is too long. Empty at the file's end."""
    data, size = bytearray(), BLOCK_BYTES
    while len(data) <= longest:
        more = files.read_range(
            connection, batch.input_file_id, batch.checked_bytes + len(data), size
        )
        last_end = more.rfind(b"\n") + 1
        data += more[:last_end] if last_end else more
        if last_end or len(more) < size:
            break
        size = files.CHUNK_BYTES
    return bytes(data)


def _record(connection: Connection, batch: Batch, found: Scan, limits: RequestLimits) -> None:
    errors = list(found.errors)
    taken = batch_lines.numbers_of(connection, batch.id, [line.custom_id for line in found.lines])
    for count, line in enumerate(found.lines, start=batch.lines + 1):
        if (first := taken.setdefault(line.custom_id, line.number)) != line.number:
            message = f"Line {line.number}: `custom_id` repeats that of line {first}."
            errors.append(LineError("duplicate_custom_id", message, line.number, "custom_id"))
        try:
            enforce(limits, "max_batch_lines", count)
        except RequestError as error:
            errors.append(_line_error(line.number, error))
            break
    progress = {"cursor": found.last_number, "checked_bytes": found.end}
    if errors:
        _fail(connection, batch, sorted(errors, key=lambda error: error.line or 0)[:MAX_ERRORS])
    elif batches.advance(connection, batch, lines=batch.lines + len(found.lines), **progress):
        batch_lines.add(connection, batch.id, found.lines)


def _line_error(number: int, error: RequestError) -> LineError:
    failure = error.failure
    return LineError(failure.code, f"Line {number}: {failure.message}", number, failure.param)


def _fail(connection: Connection, batch: Batch, errors: list[LineError]) -> None:
    write.abandon(connection, batch, Status.FAILED, errors=errors, lines=0)
