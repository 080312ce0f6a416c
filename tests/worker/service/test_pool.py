"""Which workers count as giving the same answers."""

from types import SimpleNamespace

from radixq_shared.jobs import Task
from radixq_worker.service.pool import OtherPools, describe_pool
from tests.support.stores import REQUEST


async def pool_with(store, arithmetic):
    sizes = {"context_length": 8, "max_length": 8}
    capacity = SimpleNamespace(task=Task.GENERATE, arithmetic=arithmetic, **sizes)
    encoder = SimpleNamespace(fingerprint="tokenizer", accepts_images=False)
    pipeline = SimpleNamespace(engine=SimpleNamespace(capacity=capacity), encoder=encoder)
    return await describe_pool("m", "weights", {}, pipeline, store)


async def test_only_the_same_arithmetic_continues_a_deterministic_answer(store):
    pools = [await pool_with(store, each) for each in (None, "bfloat16", "float16", "float16")]
    assert len({pool.name for pool in pools}) == len({pool.fingerprint for pool in pools}) == 3


async def test_a_prompt_too_long_for_a_deterministic_worker_goes_only_to_another(db, store):
    others = OtherPools(await pool_with(store, "bfloat16"), store)
    db.heartbeat("w1", name="plain")
    assert not await others.have_longer_context(REQUEST, same_model=False)
    db.heartbeat("w2", name="longer", fingerprint=(await pool_with(store, "float16")).fingerprint)
    assert await others.have_longer_context(REQUEST, same_model=False)
    assert await others.choose(others.needs_longer_context(REQUEST)) == "longer"
