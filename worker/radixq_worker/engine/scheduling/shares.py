"""What each tenant's running sequences hold, and which of them must give way to another tenant."""

from collections.abc import KeysView

from radixq_worker.engine.scheduling.sequence import Sequence


class Shares:
    def __init__(self) -> None:
        self._by_tenant: dict[str, dict[Sequence, None]] = {}  # ordered sets, oldest first

    @property
    def tenants(self) -> KeysView[str]:
        return self._by_tenant.keys()

    @property
    def num_rows(self) -> int:
        return sum(map(len, self._by_tenant.values()))

    def add(self, sequence: Sequence) -> None:
        self._by_tenant.setdefault(sequence.tenant, {})[sequence] = None

    def remove(self, sequence: Sequence) -> None:
        own = self._by_tenant[sequence.tenant]
        del own[sequence]
        if not own:
            del self._by_tenant[sequence.tenant]

    def rows(self, tenant: str) -> int:
        return len(self._by_tenant.get(tenant, ()))

    def tokens(self, tenant: str) -> int:
        """A prefix counts once for each sequence that shares it."""
        return sum([each.num_tokens for each in self._by_tenant.get(tenant, ())])

    def tokens_before(self, sequence: Sequence) -> int:
        """Those of all the sequences that arrived before this one."""
        running = (each for own in self._by_tenant.values() for each in own)
        return sum(each.num_tokens for each in running if each.id < sequence.id)

    def victim_for_growth(self) -> Sequence:
        """The newest sequence of the tenant that has the most tokens. A tenant's only sequence
        goes last while it is protected, or a large one could be begun again for ever. Of tenants
        that tie, the latest to start gives way, or they could displace each other in turn."""
        exposed = [
            tenant
            for tenant, own in self._by_tenant.items()
            if len(own) > 1 or not next(iter(own)).is_protected
        ]
        largest = max(reversed(exposed or self._by_tenant), key=self.tokens)
        return next(reversed(self._by_tenant[largest]))

    def victim_for_row(self, rows: int) -> Sequence | None:
        """Who gives way to a tenant that has that many rows. The victim's tenant is left with at
        least as many as the other, so it cannot take the row back."""
        largest = max(self._by_tenant.values(), key=len)
        return next(reversed(largest)) if len(largest) >= rows + 2 else None

    def victim_for_slots(self, waiting: Sequence, kv_tokens: int) -> Sequence | None:
        """Only a tenant that is over an equal share gives way, and only to one that stays within
        it, so the victim cannot take the slots back. A tenant that has half its share waits for
        more, or tenants with like loads would preempt each other all the time."""
        share = kv_tokens / (len(self._by_tenant) + (waiting.tenant not in self._by_tenant))
        own = self.tokens(waiting.tenant)
        if not self._by_tenant or 2 * own > share or own + waiting.num_tokens > share:
            return None
        largest = max(self._by_tenant, key=self.tokens)
        if self.tokens(largest) <= share:
            return None
        newest_first = reversed(self._by_tenant[largest])
        return next((s for s in newest_first if not s.is_protected), None)
