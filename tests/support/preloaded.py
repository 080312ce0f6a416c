"""What the parent of the forks imports, so that they need not."""

import gc
import importlib.util

from radixq_worker.engine.__main__ import shorten_spinning
from tests.support.paced_engine.sitecustomize import pace_engines

MODULES = (
    "pytest",  # multiprocessing has each fork import the main script
    "radixq.main",
    "radixq.roles.serve",
    "radixq_worker.engine.startup.build",
    "radixq_worker.service.lifecycle",
    "transformers.models.idefics3.modeling_idefics3",  # the tiny vision model's tower
)

shorten_spinning()
pace_engines()
gc.disable()
for module in MODULES:
    importlib.import_module(module)
if importlib.util.find_spec("numba"):  # the tests of a GPU do without it
    importlib.import_module("radixq_worker.kernels.numba")
gc.freeze()  # or a fork's first full collection would copy every page
gc.enable()
