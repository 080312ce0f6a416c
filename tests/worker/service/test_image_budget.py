"""Who gets memory next, when tenants wait for it."""

import asyncio

from radixq_worker.service.images.budget import MemoryBudget


class Rig:
    """A budget of 100, of which 25 is the reserve."""

    def __init__(self):
        self.budget, self.sizes, self.tasks = MemoryBudget(100), {}, {}

    async def ask(self, name, size, item=None):
        """The name's first letter is the tenant."""
        self.sizes[name] = {item or name: size}
        self.tasks[name] = asyncio.create_task(self.budget.acquire(name[0], self.sizes[name]))
        return await self.holders()

    async def end(self, name):
        if not self.tasks.pop(name).cancel():
            self.budget.release(self.sizes[name])
        return await self.holders()

    async def holders(self):
        for _ in range(4):
            await asyncio.sleep(0)
        return " ".join(name for name, task in self.tasks.items() if task.done())


async def test_a_flood_leaves_room_for_another_tenant():
    rig = Rig()
    for name in ("a1", "a2", "a3", "a4"):
        await rig.ask(name, 25)
    assert await rig.ask("b1", 10) == "a1 a2 a3 b1"
    assert await rig.ask("b2", 10) == "a1 a2 a3 b1"
    assert await rig.end("a1") == "a2 a3 b1 b2"  # b holds less, though a4 came first
    assert await rig.end("b2") == "a2 a3 a4 b1"


async def test_a_large_item_goes_alone_and_small_ones_cannot_starve_it():
    rig = Rig()
    await rig.ask("a1", 20)
    await rig.ask("b1", 500)
    await rig.ask("c1", 20)
    assert await rig.ask("d1", 20) == "a1 c1"
    assert await rig.end("a1") == "b1 c1"
    assert await rig.end("c1") == "b1 d1"


async def test_an_item_counts_once_until_its_last_holder_ends():
    rig = Rig()
    await rig.ask("a1", 70, "photo")
    await rig.ask("a2", 70, "photo")
    assert await rig.ask("a3", 70) == "a1 a2"
    assert await rig.end("a1") == "a2"
    assert await rig.end("a2") == "a3"


async def test_a_waiter_that_is_cancelled_holds_nothing_and_blocks_nobody():
    rig = Rig()
    for name, size in (("a1", 40), ("a2", 40), ("a3", 30), ("a4", 30)):
        await rig.ask(name, size)
    assert await rig.end("a2") == "a1 a3"
    rig.budget.release(rig.sizes["a1"])
    await rig.end("a4")  # it has been served, but has not woken yet
    assert rig.budget.used == 30
