"""The stand-in's engine: `python -m benchmarks.stand_in.engine STEP_SECONDS SOCKET_FD`."""

import os
import select
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from zlib import crc32

import msgspec

from benchmarks.stand_in.language import CRASH, FATAL_LENGTH, HANG, next_byte
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.output_buffer import OutputBuffer
from radixq_worker.engine.protocol import (
    FRAME_LENGTH,
    Abort,
    Capacity,
    ClearCaches,
    Command,
    LoadModel,
    Request,
    StepOutput,
    Token,
    frame,
)
from radixq_worker.engine.scheduling.scheduler import Scheduler
from radixq_worker.engine.scheduling.sequence import Sequence, cache_keys

BATCH_TOKENS = 8192


@dataclass(slots=True)
class _Answer:
    sequence: Sequence
    checksum: int
    crashes: bool
    hangs: bool


class Engine:
    def __init__(self, settings: WorkerSettings) -> None:
        slots, kv_tokens = settings.max_running or 32, settings.kv_cache_tokens or 1 << 18
        self.capacity = Capacity(
            device="stand-in",
            dtype="no type",
            context_length=settings.context_length or 32_768,
            kv_tokens=kv_tokens,
            max_running=slots,
            max_batch_tokens=BATCH_TOKENS,
            max_mixed_tokens=BATCH_TOKENS,
        )
        self.answers: dict[int, _Answer] = {}
        self._scheduler = Scheduler(kv_tokens, slots, BATCH_TOKENS, BATCH_TOKENS)
        self._buffer = OutputBuffer()

    def obey(self, command: Command) -> None:
        match command:
            case Request():
                prompt, keys = bytes(id % 256 for id in command.token_ids), cache_keys(command)
                for choice in command.open_choices:
                    sequence = Sequence(command, choice, keys)
                    checksum = crc32(bytes(command.resumed.get(choice, ())))
                    answer = _Answer(sequence, checksum, CRASH in prompt, HANG in prompt)
                    self.answers[sequence.id] = answer
                    self._scheduler.add(sequence)
                self._buffer.add(command)
            case Abort(sequence_ids):
                for id in self.answers.keys() & sequence_ids:
                    self._remove(id)
                self._buffer.abort(sequence_ids)
            case ClearCaches():
                self._scheduler.cache.clear()

    def step(self) -> StepOutput | None:
        chunks = self._scheduler.schedule().chunks
        tokens = [self._sample(self.answers[c.sequence.id]) for c in chunks if c.samples]
        kv_used = self.capacity.kv_tokens - self._scheduler.cache.num_available
        return self._buffer.push(tokens, kv_used, 0, time.monotonic())

    def _remove(self, sequence_id: int) -> None:
        self._scheduler.remove(self.answers.pop(sequence_id).sequence)

    def _sample(self, answer: _Answer) -> Token:
        sequence = answer.sequence
        fatal_length = sequence.request.sampling.min_tokens or FATAL_LENGTH
        if sequence.num_known - sequence.num_prompt_tokens == fatal_length:
            if answer.crashes:
                os._exit(1)
            if answer.hangs:
                _hang()
        token_id = next_byte(answer.checksum)
        answer.checksum = crc32(bytes([token_id]), answer.checksum)
        if finish_reason := sequence.append(token_id):
            self._remove(sequence.id)
        return Token(sequence.id, token_id, sequence.cached_tokens or 0, finish_reason)


def _hang() -> None:
    """Until it is killed, or its service is."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _receive(service: socket.socket, decoder: "msgspec.msgpack.Decoder[Command]") -> Command:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += service.recv(size - len(data)) or sys.exit()
        return data

    return decoder.decode(exactly(FRAME_LENGTH.unpack(exactly(FRAME_LENGTH.size))[0]))


def main(step_seconds: float, service: socket.socket) -> None:
    service.setblocking(True)
    decoder: msgspec.msgpack.Decoder[Command] = msgspec.msgpack.Decoder(Command)
    load = _receive(service, decoder)
    assert isinstance(load, LoadModel)
    engine = Engine(WorkerSettings.model_validate_json(load.settings))
    service.sendall(frame(engine.capacity))
    due = 0.0
    while True:
        if not engine.answers:
            engine.obey(_receive(service, decoder))
            due = time.monotonic()
        while select.select([service], [], [], 0)[0]:
            engine.obey(_receive(service, decoder))
        # A device keeps its pace while the host is late, for the one step that is launched ahead.
        due = max(due, time.monotonic() - step_seconds) + step_seconds * bool(engine.answers)
        output = engine.step()
        time.sleep(max(due - time.monotonic(), 0))
        if output:
            service.sendall(frame(output))


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(float(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
