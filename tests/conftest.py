import logging
import os

import pytest
import torch

pytest_plugins = ["tests.support.servers", "tests.support.stores", "tests.support.tiny_models"]

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    # Read when a kernel is defined, so it must be set before any test imports one.
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure():
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # pages for each refused connection


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
