import gc
import logging
import os

import pytest
import torch

pytest_plugins = [
    "tests.support.servers",
    "tests.support.browsers",
    "tests.support.stores",
    "tests.support.tiny_models",
    "tests.support.comparisons",
    "tests.support.vision_rig",
]

collect_ignore = ["clients"]  # they have an environment of their own; see `make test-clients`

# The longest groups go first, so that parallel processes end at about the same time. The shared
# deployments are the last of them: they poll until the session ends, and the groups before them
# crash the broker and the database.
FIRST = (
    "test_real_models",
    "test_default_model",
    "test_pools",
    "test_batch_restart",
    "test_chaos",
    "test_rabbitmq_cluster",
    "test_upgrade",
    "test_helm_chart",
    "test_failures",
    "test_sglang",
    "test_fleet",
    "guarded",
    "fleet",
    "embedded",
)
# For the references that run in this process. Servers choose their own threads, as users' do.
torch.set_num_threads(1)
HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    # Read when a kernel is defined, so it must be set before any test imports one.
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure():
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # pages for each refused connection


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, because many tests wait for a server's timers."""
    return os.cpu_count() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make a million lasting objects, which every full collection would traverse."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    gc.unfreeze()  # extension modules take frozen objects for leaks, and say so at exit


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=_rank)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
        if _is_system(item) and _group(item) != "embedded":
            item.add_marker(pytest.mark.long)  # it needs a fleet, or a server of its own
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


def _rank(item):
    group = _group(item)
    return FIRST.index(group) if group in FIRST else len(FIRST), not _is_system(item)


def _group(item):
    """Tests that share something slow to start run in the same process."""
    if _is_system(item) and "server" in item.fixturenames:
        return item.callspec.params["server"]
    return "guarded" if "guarded" in item.fixturenames else item.path.stem


def _is_system(item):
    return item.path.parent.name == "system"
