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

LONGEST = ("test_real_models", "test_default_model", "test_pools", "fleet", "embedded")
HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    # Read when a kernel is defined, so it must be set before any test imports one.
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure():
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # pages for each refused connection


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The longest groups go first, so that parallel processes end at about the same time.
    items.sort(key=lambda item: (_group(item) not in LONGEST, item.path.parent.name != "system"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
        if item.path.parent.name == "system" and _group(item) != "embedded":
            item.add_marker(pytest.mark.long)  # it needs a fleet, or a server of its own
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


def _group(item):
    """Tests that share something slow to start run in the same process."""
    if "server" in item.fixturenames and hasattr(item, "callspec"):
        return item.callspec.params.get("server", item.path.stem)
    return "guarded" if "guarded" in item.fixturenames else item.path.stem
