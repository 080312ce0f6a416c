"""The real engine loop, with a runner that only checks what the KV slots hold.

The runner sees nothing but plans. It records the prefix that each slot was written for, so a slot
that is freed too early, handed out twice or found under the wrong key fails the step that reads it.
"""

import zlib
from collections import Counter, defaultdict
from types import SimpleNamespace

from msgspec.structs import replace

from radixq_shared.jobs import DraftCounts, Sampling
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.core import Engine
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.kv_cache.sizing import max_length
from radixq_worker.engine.plan import PENDING, StepResult
from radixq_worker.engine.protocol import Capacity, ImageSpan, Request
from radixq_worker.engine.startup.speculation import choose_speculation
from radixq_worker.models.cache_spec import CacheSpec
from tests.support.kv_cache import assert_empty, audit
from tests.support.late_copies import LateCopies

STOP = 0
ADAPTIVE = "adaptive"
TILE = 8  # tokens
FULL = CacheSpec("full_attention", ())
STATE = CacheSpec("recurrent_state", ())


def window(size):
    return CacheSpec("sliding_window", (), size)


def next_token(history):
    return zlib.crc32(repr(history).encode()) % 9


class CheckingRunner:
    def __init__(self, specs, tenants, overlap, copy_delay):
        self.specs, self.tenants = specs, tenants
        self.overlap = self.is_asynchronous = overlap
        self.plans, self.histories, self.last_tokens, self.accepted = [], {}, {}, {}
        self.tables = [{} for _ in specs]  # row -> position -> slot
        self.contents = [{} for _ in specs]  # slot -> history
        self.copies = LateCopies(self.contents, copy_delay)

    def forward(self, plan):
        self.plans.append(plan)
        self.copy(plan.copies)
        for new in plan.new_rows:
            hit = new.prefixes[0].start + len(new.prefixes[0].slots)
            self.histories[new.row] = [self.tenants[new.sequence_id], *new.token_ids[:hit].tolist()]
            for table, (start, slots) in zip(self.tables, new.prefixes, strict=True):
                table[new.row] = dict(enumerate(slots.tolist(), start))
        shifts = [self.accepted.get(row, 0) if plan.max_shift else 0 for row in plan.rows]
        assert max(shifts) <= plan.max_shift
        tokens = list(zip(plan.rows.tolist(), (plan.positions + shifts).tolist(), strict=True))
        self._check_states(plan, tokens)
        for index, (row, position) in enumerate(tokens):  # all writes come before all reads
            history, token_id = self.histories[row], int(plan.token_ids[index])
            assert len(history) == position + 1
            history.append(self.last_tokens[row] if token_id == PENDING else token_id)
            for group, slot in enumerate(plan.slots[:, index].tolist()):
                self.tables[group][row][position], self.contents[group][slot] = slot, history[:]
        first_in_step = dict(reversed(tokens))
        for row, start in first_in_step.items():
            history = self.histories[row]
            for spec, table, contents in zip(self.specs, self.tables, self.contents, strict=True):
                if spec == STATE:
                    continue
                oldest = max(start + 1 - spec.window, 0) if spec.window else 0
                for position in range(oldest, len(history) - 1):
                    assert contents[table[row][position]] == history[: position + 2]

    def _check_states(self, plan, tokens):
        """Rows run side by side, so none may write a state that another reads or writes."""
        for group in (index for index, spec in enumerate(self.specs) if spec == STATE):
            writers = {}
            for (row, _), slot in zip(tokens, plan.slots[group].tolist(), strict=True):
                assert writers.setdefault(slot, row) == row
            for row, start in dict(reversed(tokens)).items():
                if start:
                    slot = self.tables[group][row][start - 1]
                    assert self.contents[group][slot] == self.histories[row][: start + 1]
                    assert writers.get(slot, row) == row

    def sample(self, constraints):
        plan, token_ids, self.accepted = self.plans[-1], [], {}
        for row, entries in Counter(plan.rows[plan.sampled].tolist()).items():
            history = self.histories[row]
            drafts = history[len(history) - entries + 1 :]
            del history[len(history) - entries + 1 :]
            tokens = [next_token(history)]
            while drafts and drafts.pop(0) == tokens[-1]:
                history.append(tokens[-1])
                tokens.append(next_token(history))
            self.last_tokens[row], self.accepted[row] = tokens[-1], len(tokens) - 1
            token_ids.append(tokens)
        result = StepResult(token_ids, {})
        return SimpleNamespace(is_ready=lambda: not self.overlap, wait=lambda: result)

    def copy(self, copies):
        self.copies.begin(copies)

    def finished_copies(self, wait=False):
        return self.copies.poll(wait)

    def clear_caches(self):
        pass


class Simulation:
    def __init__(
        self,
        pools,
        max_running,
        budget,
        overlap=False,
        drafts=None,
        cost=None,
        host=(),
        copy_delay=0,
    ):
        """`pools` maps each cache group's spec to its size. With a `cost`, which gives a plan's
        seconds, the device is a CPU. `drafts` is the most for a row, or `ADAPTIVE`. `host` has
        the sizes of the host tier's pools, and a copy takes up to `copy_delay` more steps."""
        specs, sizes = list(pools), tuple(pools.values())
        capacity = Capacity(
            device="cpu" if cost else "none",
            dtype="none",
            context_length=10_000,
            max_length=max_length(specs, sizes, 10_000),
            pool_sizes=sizes,
            host_pool_sizes=tuple(host[: len(sizes)]),
            max_running=max_running,
            max_batch_tokens=budget,
            max_mixed_tokens=max(budget // 2, 1),
        )
        if drafts:
            settings = WorkerSettings(draft_tokens=None if drafts == ADAPTIVE else drafts)
            capacity = replace(capacity, speculation=choose_speculation(settings, capacity))
        self.drafts, self.cached_tokens = DraftCounts(), {}
        self.tenants, self.live, self.answers = [], {}, defaultdict(list)
        self.runner = CheckingRunner(specs, self.tenants, overlap, copy_delay)
        self._cost, self._seconds, self._num_timed = cost or (lambda _: 1), 0, 0
        self.engine = Engine(capacity, specs, self.runner, GrammarManager([]), self.now)
        self.scheduler = self.engine.scheduler

    def now(self):
        self._seconds += sum(map(self._cost, self.runner.plans[self._num_timed :]))
        self._num_timed = len(self.runner.plans)
        return self._seconds

    def add(
        self, token_ids, max_tokens, image=None, tenant="", background=False, stops=True, **options
    ):
        """An image covers the whole prompt, so to the runner it is one more kind of tenant."""
        id, length = len(self.tenants), len(token_ids)
        tiles = [(start, min(start + TILE, length)) for start in range(0, length, TILE) if image]
        self.tenants.append((tenant, image and (image, len(token_ids))))
        if self.engine.capacity.speculation:
            options.setdefault("prediction", self.prediction(id, token_ids, max_tokens))
        self.live[id] = Request(
            first_id=id,
            token_ids=token_ids,
            max_tokens=max_tokens,
            sampling=Sampling(),
            stop_token_ids=frozenset([STOP] if stops else []),
            images=tuple(ImageSpan(image + bytes(token_ids), *tile, b"") for tile in tiles),
            tenant=tenant,
            background=background,
            **options,
        )
        self.engine.add(self.live[id])
        return id

    def prediction(self, id, prompt, length, right=6):
        """The answer, with a wrong token after every few that are right."""
        history = [self.tenants[id], *prompt]
        for _ in range(length):
            history.append(next_token(history))
        answer = enumerate(history[len(prompt) + 1 :], 1)
        return [token if index % (right + 1) else 9 for index, token in answer]

    def abort(self, id):
        self.live.pop(id, None)
        self.engine.abort([id])

    def step(self):
        """Returns the plan that was launched, if any."""
        capacity, launched = self.engine.capacity, len(self.runner.plans)
        for token in self.engine.step():
            id, request = token.sequence_id, self.live[token.sequence_id]
            history = [self.tenants[id], *request.token_ids, *self.answers[id]]
            assert token.token_id == next_token(history)
            self.answers[id].append(token.token_id)
            self.cached_tokens[id] = token.cached_tokens
            assert len(self.answers[id]) <= request.max_tokens
            self.drafts += token.drafts or DraftCounts()
            if token.finish_reason:
                del self.live[id]
        assert len(self.scheduler.running) <= capacity.max_running
        running = [sequence.kv for sequence in self.scheduler.running]
        audit(self.engine.cache, running, self.engine.host_tier)
        for plan in self.runner.plans[launched:]:
            assert len(plan.token_ids) <= capacity.max_batch_tokens
            return plan
        return None

    def run_until_idle(self):
        for _ in range(20_000):
            if self.engine.is_idle:
                break
            self.step()
        assert self.engine.is_idle, "stuck"
        assert not self.live

    def drain(self):
        self.run_until_idle()
        self.engine.clear_caches()
        assert_empty(self.engine.cache, self.engine.host_tier)
