"""The engine's loop: schedule, execute, update. It schedules step N+1 while step N executes."""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.kv_cache.host_tier import HostTier
from radixq_worker.engine.kv_cache.manager import KVCacheManager
from radixq_worker.engine.plan import Constraints, PendingResult, Runner
from radixq_worker.engine.protocol import Capacity, HostCacheUse, Request, Token
from radixq_worker.engine.request_tracker import RequestTracker
from radixq_worker.engine.scheduling.pacer import Pacer
from radixq_worker.engine.scheduling.scheduler import Scheduler
from radixq_worker.engine.scheduling.step import Step
from radixq_worker.engine.speculation.speculator import Speculator, can_shift
from radixq_worker.models.cache_spec import CacheSpec

RunnerT = TypeVar("RunnerT", bound=Runner, covariant=True)
OtherRunnerT = TypeVar("OtherRunnerT", bound=Runner)

COPY_POLL_SECONDS = 0.0005  # while there is nothing to do but wait for the host tier


class _InFlight(NamedTuple):
    step: Step
    result: PendingResult
    is_constrained: bool


class Engine(Generic[RunnerT]):
    def __init__(
        self,
        capacity: Capacity,
        group_specs: Sequence[CacheSpec],
        runner: RunnerT,
        grammars: GrammarManager,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.capacity = capacity
        self.runner = runner
        self._group_specs = group_specs
        self.cache = KVCacheManager(group_specs, capacity.pool_sizes)
        self.host_tier = HostTier(self.cache, capacity) if capacity.host_pool_sizes else None
        self._clock = clock
        self._pacer = Pacer(is_timed=capacity.device == "cpu")
        self.scheduler = Scheduler(capacity, self.cache, self._pacer, self.host_tier)
        self._grammars = grammars
        self._speculator = None
        if capacity.speculation:
            self._speculator = Speculator(capacity.speculation, self.cache, self._pacer.is_timed)
        self._requests = RequestTracker(self.scheduler, grammars, self._speculator)
        self._in_flight: _InFlight | None = None

    @property
    def is_idle(self) -> bool:
        is_copying = self.host_tier and self.host_tier.is_busy
        return self._is_unoccupied() and not self._grammars.any_compiling and not is_copying

    @property
    def preemptions(self) -> int:
        return self.scheduler.preemptions

    @property
    def kv_used(self) -> int:
        return self.cache.num_used

    @property
    def host_cache_use(self) -> HostCacheUse | None:
        return self.host_tier.use if self.host_tier else None

    def with_runner(self, runner: OtherRunnerT) -> "Engine[OtherRunnerT]":
        """A new engine like this one, with empty caches."""
        return Engine(self.capacity, self._group_specs, runner, self._grammars, self._clock)

    def add(self, request: Request) -> None:
        self._requests.add(request)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        self._requests.abort(sequence_ids)

    def clear_caches(self) -> None:
        if self.host_tier:
            self.host_tier.settle(self.runner.finished_copies(wait=True))
            self.host_tier.clear()
        self.cache.clear()
        self.runner.clear_caches()
        if self._speculator:
            self._speculator.clear()

    def step(self) -> list[Token]:
        """Launch a step if there is work, and return the tokens of the step before it."""
        tokens = self._start_compiled() if self._grammars.any_compiling else []
        previous, self._in_flight = self._in_flight, None
        if previous and self.runner.is_asynchronous and not self._can_be_followed(previous.step):
            # The device idles until the next step is launched, so do that before sending these.
            tokens, previous = tokens + self._update(previous), None
        if (previous is None or self._overlaps(previous)) and (step := self._schedule()):
            step = step.following(previous.step) if previous else step
            start = self._clock()
            self.runner.forward(step.plan)
            for new in step.plan.new_rows:
                self._grammars.admit(new.sequence_id)
            constraints = None
            if any(chunk.sequence.request.grammar for chunk in step.sampled):
                # A mask depends on the token before it. So read those tokens now, and compute the
                # masks while the device is busy with the forward pass.
                tokens, previous = tokens + self._update(previous), None
                step, constraints = self._constrain(step)
            self._in_flight = _InFlight(step, self.runner.sample(constraints), bool(constraints))
            self._pacer.end_step(self._clock() - start)
        return tokens + self._update(previous)

    def _schedule(self) -> Step | None:
        add_drafts = self._speculator.add_drafts if self._speculator else None
        if not (tier := self.host_tier):
            return self.scheduler.schedule(add_drafts)
        tier.settle(self.runner.finished_copies())
        tier.offload(each.kv for each in self.scheduler.running if each.is_answering)
        if not self.runner.is_asynchronous:  # then they finish before this step can evict them
            self.runner.copy(tier.take_copies())
            tier.settle(self.runner.finished_copies())
        step, copies = self.scheduler.schedule(add_drafts), tier.take_copies()
        if step:
            return step._replace(plan=step.plan._replace(copies=copies)) if copies else step
        self.runner.copy(copies)
        if tier.transfers and not self.scheduler.running and self.runner.is_asynchronous:
            time.sleep(COPY_POLL_SECONDS)
        return None

    def _overlaps(self, previous: _InFlight) -> bool:
        """Whether to launch the next step before reading this one. Tokens that are ready should
        not wait for that, unless grammars make them so slow to process that a GPU would idle. On
        a CPU they are always ready, so nothing is computed past a stop token."""
        if not self._can_be_followed(previous.step):
            return False
        if previous.is_constrained and self.runner.is_asynchronous:
            return True
        return not previous.result.is_ready()

    def _can_be_followed(self, step: Step) -> bool:
        """Whether the next step can be planned before this one's drafts are settled. Not while a
        sequence waits: their slots could keep it out, or it could inherit a row's shift."""
        if not step.drafted:
            return True
        return not self.scheduler.has_waiting and all(map(can_shift, step.drafted))

    def _update(self, done: _InFlight | None) -> list[Token]:
        if not done:
            return []
        result = done.result.wait()
        if self._speculator:
            self._speculator.settle(done.step, result, self._clock())
        return self._requests.update(done.step, result)

    def _constrain(self, step: Step) -> tuple[Step, Constraints]:
        awaited = [self._requests.awaits_token(chunk) for chunk in step.sampled]
        sampled = list(compress(step.sampled, awaited))
        rules = self._grammars.mask_rules(sampled, self.capacity.max_running)
        if step.plan.num_drafts:
            entries = [1 + chunk.num_drafts for chunk in step.sampled]
            awaited = np.repeat(awaited, entries).tolist()
        kept = np.flatnonzero(awaited).astype(np.int32)
        return step._replace(sampled=sampled), Constraints(kept, rules)

    def _start_compiled(self) -> list[Token]:
        failures = self._requests.start_compiled()
        if self._is_unoccupied() and not failures:
            time.sleep(0.001)  # rather than spin until a grammar has compiled
        return failures

    def _is_unoccupied(self) -> bool:
        return not self._requests.sequences and self._in_flight is None
