"""The service's end of the engine's process, which it starts again if it dies or hangs."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.protocol import (
    FRAME_LENGTH,
    HOLD_SECONDS,
    Abort,
    CannotStart,
    Capacity,
    ClearCaches,
    Command,
    LoadModel,
    Reply,
    Request,
    StepOutput,
    Token,
    TokenBatch,
    frame,
)

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-P", "-m", "radixq_worker.engine")
# How long a step may take by default. A hung device is silent, but its process lives on.
GPU_TIMEOUT_SECONDS = 30.0
CPU_TIMEOUT_SECONDS = 300.0
TICKS = 10
# Before each try to start an engine again. The memory that the last one lacked may take a while.
RESTART_PAUSES = (0, 2, 10)
# A try may take a multiple of the first load's time, and a margin for what that did not include:
# the last process's exit, and the new one's imports.
RESTART_FACTOR = 3
RESTART_MARGIN_SECONDS = 60.0
EXIT_SECONDS = 5
# A step that takes longer than this leaves few tokens held back.
WIND_DOWN_SECONDS = 1.0


class Listener(Protocol):
    def on_token(self, choice: int, token: Token) -> None: ...

    def on_token_batch(self, choice: int, token_ids: list[int]) -> None: ...

    def on_crash(self) -> None: ...


class EngineClient:
    capacity: Capacity

    def __init__(self, command: Sequence[str]) -> None:
        """Start the process, which imports its libraries while the caller does other things."""
        self.ready = asyncio.Event()
        self.on_change: Callable[[], None] = lambda: None  # when it is lost, and when it is back
        # Raises `CommandError` if a restarted engine has loaded another model than the first.
        self.check_model: Callable[[], None] = lambda: None
        self.kv_used = 0
        self.preemptions = 0
        self.crashes = 0
        self.jobs_lost = 0  # how many listeners it had when it was last lost
        self.load_seconds = 0.0  # how long its first load took
        self._command = command
        self._owes_output = False
        self._silent_ticks = 0
        self._decoder: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(Reply)
        self._listeners: dict[int, tuple[Listener, int]] = {}  # by sequence, with its choice
        self._next_id = 0
        self._writer: asyncio.StreamWriter | None = None
        self._spawn()

    @property
    def num_sequences(self) -> int:
        return len(self._listeners)

    async def load(self, folder: Path, settings: WorkerSettings) -> None:
        self._model, start = (folder, settings), time.monotonic()
        await self._load()
        self.load_seconds = time.monotonic() - start

    async def run(self) -> None:
        """Hand out tokens for ever, or until a restart fails."""
        while True:
            watchdog = asyncio.create_task(self._watch())
            try:
                while isinstance(output := await self._receive(), StepOutput):
                    self._distribute(output)
            finally:
                watchdog.cancel()
            self.ready.clear()
            self.crashes += 1
            affected = {listener for listener, _ in self._listeners.values()}
            self._listeners.clear()
            self.kv_used, self.jobs_lost = 0, len(affected)
            for listener in affected:
                listener.on_crash()
            self.on_change()
            fate = "stopped answering" if self._silent_ticks >= TICKS else await self._exit_reason()
            log.error("The engine %s; starting another", fate)
            await self._restart()
            self.on_change()

    def submit(self, request: Request, listener: Listener, first_choice: int) -> list[int]:
        """Start a request on an engine that is `ready`, and return its sequences' ids."""
        first_id = self._next_id
        self._next_id += request.sampling.n
        self._send(replace(request, first_id=first_id))
        listeners = {first_id + i: (listener, first_choice + i) for i in request.open_choices}
        self._listeners |= listeners
        return list(listeners)

    def abort(self, sequence_ids: list[int]) -> None:
        if running := [id for id in sequence_ids if self._listeners.pop(id, None)]:
            self._send(Abort(running))

    async def wind_down(self, sequence_ids: list[int]) -> None:
        """Abort sequences that are not watched, and wait for the tokens that the engine holds."""
        if running := self._listeners.keys() & sequence_ids:
            self._send(Abort(sorted(running)))
        with suppress(TimeoutError):
            async with asyncio.timeout(WIND_DOWN_SECONDS):
                while self._listeners.keys() & running:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    def clear_caches(self) -> None:
        if (
            self.ready.is_set()
        ):  # the next one begins with none, and its first command is `LoadModel`
            self._send(ClearCaches())

    def close(self) -> None:
        self._kill()  # it holds nothing that needs saving
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        (self._writer or self._socket).close()
        self._writer = None

    async def _load(self) -> None:
        folder, settings = self._model
        self._reader, self._writer = await asyncio.open_connection(sock=self._socket)
        self._send(LoadModel(str(folder), settings.model_dump_json()))
        match await self._receive():
            case Capacity() as capacity:
                await asyncio.to_thread(self.check_model)
                self.capacity = capacity
                self.ready.set()
            case CannotStart(reason):
                raise CommandError(reason)
            case _:
                raise CommandError(f"The engine could not start: it {await self._exit_reason()}.")

    async def _watch(self) -> None:
        """Count ticks, not seconds, so that a pause of this process is not held against it."""
        default = CPU_TIMEOUT_SECONDS if self.capacity.device == "cpu" else GPU_TIMEOUT_SECONDS
        timeout = (self._model[1].engine_timeout or default) + HOLD_SECONDS
        self._owes_output, self._silent_ticks = False, 0
        while self._silent_ticks < TICKS:
            was_owed = self._owes_output
            await asyncio.sleep(timeout / TICKS)
            self._silent_ticks += was_owed and self._owes_output
        self._kill()
        if self._writer:
            self._writer.transport.abort()  # a process that is stuck in a driver dies slowly

    async def _restart(self) -> None:
        for number, pause in enumerate(RESTART_PAUSES, start=1):
            try:
                await self._replace(pause)
            except CommandError as error:
                if number == len(RESTART_PAUSES):
                    raise
                log.error("%s Trying again.", error)
            else:
                return

    async def _replace(self, pause: float) -> None:
        limit = pause + RESTART_FACTOR * self.load_seconds + RESTART_MARGIN_SECONDS
        self._kill()
        try:
            async with asyncio.timeout(limit):
                # Until it is gone, it has the device's memory.
                while self._process.poll() is None:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                self.close()
                await asyncio.sleep(pause)
                self._spawn()
                await self._load()
        except TimeoutError:
            raise CommandError(f"The engine could not start within {limit:.0f} s.") from None

    def _kill(self) -> None:
        """Its maskers too, which are in its group."""
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(self._process.pid, signal.SIGKILL)

    def _spawn(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            fd = theirs.fileno()
            self._process = subprocess.Popen(
                [*self._command, str(fd)],
                pass_fds=[fd],
                stdin=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the service, which first lets jobs finish
            )

    def _send(self, command: Command) -> None:
        if self._writer and not self._writer.is_closing():  # otherwise `run` is about to notice
            self._writer.write(frame(command))
            self._owes_output = True

    async def _receive(self) -> Reply | None:
        try:
            (length,) = FRAME_LENGTH.unpack(await self._reader.readexactly(FRAME_LENGTH.size))
            return self._decoder.decode(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def _distribute(self, output: StepOutput) -> None:
        self.kv_used = output.kv_used
        self.preemptions += output.preemptions
        for token in output.tokens:
            if not (entry := self._listeners.get(token.sequence_id)):
                continue
            listener, choice = entry
            if isinstance(token, TokenBatch):
                if token.is_last:
                    del self._listeners[token.sequence_id]
                if token.token_ids:
                    listener.on_token_batch(choice, token.token_ids)
                continue
            if token.finish_reason:
                del self._listeners[token.sequence_id]
            listener.on_token(choice, token)
        self._owes_output, self._silent_ticks = bool(self._listeners), 0

    async def _exit_reason(self) -> str:
        try:
            status = await asyncio.to_thread(self._process.wait, EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "stopped answering"
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory"
        return f"exited with status {status}"
