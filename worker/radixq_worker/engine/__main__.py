"""The engine's process: `python -m radixq_worker.engine LOG_SETTINGS_JSON SOCKET_FD`."""

import gc
import os
import queue
import socket
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from radixq_shared import logs
from radixq_shared.errors import CommandError
from radixq_shared.settings import LogSettings, WorkerSettings
from radixq_worker.engine.output_buffer import OutputBuffer
from radixq_worker.engine.protocol import (
    FRAME_LENGTH,
    Abort,
    CannotStart,
    ClearCaches,
    Command,
    LoadModel,
    Reply,
    Request,
    frame,
)

if TYPE_CHECKING:
    from radixq_worker.engine.core import Engine


def main(log_settings: str, fd: str) -> None:
    logs.configure(LogSettings.model_validate_json(log_settings))
    # The reading thread needs the interpreter's lock again after every few hundred kilobytes.
    sys.setswitchinterval(0.0005)
    service = socket.socket(fileno=int(fd))
    service.setblocking(True)
    commands: queue.SimpleQueue[Command] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(service, commands), daemon=True).start()

    # Imported only now, so that a service that goes away during these seconds is noticed.
    from radixq_worker.engine.startup.build import build_engine
    from radixq_worker.models.loading.hub import locate

    load = commands.get()
    assert isinstance(load, LoadModel)
    folder, settings = Path(load.folder), WorkerSettings.model_validate_json(load.settings)
    try:
        tokenizer = locate(settings.tokenizer) if settings.tokenizer else folder
        engine = build_engine(folder, settings, tokenizer)
    except CommandError as error:
        _send(service, CannotStart(str(error)))
        return
    gc.freeze()  # or a full collection would stall a step on the libraries' million objects
    _send(service, engine.capacity)
    _serve(engine, service, commands)


def _serve(engine: "Engine", service: socket.socket, commands: queue.SimpleQueue[Command]) -> None:
    buffer = OutputBuffer()
    while True:
        # Wait for a command only when there is nothing else to do.
        for _ in range(commands.qsize() or engine.is_idle):
            match commands.get():
                case Request() as request:
                    engine.add(request)
                    buffer.add(request)
                case Abort(sequence_ids):
                    engine.abort(sequence_ids)
                    buffer.abort(sequence_ids)
                case ClearCaches():
                    engine.clear_caches()
        before = engine.scheduler.preemptions
        tokens = engine.step()
        preemptions = engine.scheduler.preemptions - before
        if output := buffer.push(tokens, engine.kv_used, preemptions, time.monotonic()):
            _send(service, output)


def _send(service: socket.socket, reply: Reply) -> None:
    try:
        service.sendall(frame(reply))
    except ConnectionError:
        os._exit(0)  # the service is gone, and `_receive` has not noticed yet


def _receive(service: socket.socket, commands: queue.SimpleQueue[Command]) -> None:
    """Read commands until the service is gone, and then end the process, whatever it is doing."""
    decoder: msgspec.msgpack.Decoder[Command] = msgspec.msgpack.Decoder(Command)
    try:
        # A large buffer, because each read must win the interpreter's lock from the busy loop.
        with service.makefile("rb", buffering=1 << 20) as stream:
            while header := stream.read(FRAME_LENGTH.size):
                commands.put(decoder.decode(stream.read(FRAME_LENGTH.unpack(header)[0])))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
