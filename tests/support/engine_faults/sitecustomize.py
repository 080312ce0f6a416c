"""With this folder on the PYTHONPATH, an engine fails at the fifth token of the seed 666.

The first engine to get there runs out of memory. Later ones index a tensor out of range, which on
a GPU is a device-side assert: it is reported late, and poisons the process.
"""

import sys
from pathlib import Path

if "radixq_worker.engine" in sys.orig_argv:
    import torch

    from radixq_worker.engine.core import Engine

    forward = Engine._forward

    def forward_badly(engine, step):
        device, marker = engine.runner.device, Path("ran-out-of-memory")
        for sequence in (chunk.sequence for chunk in step.chunks):
            if (
                sequence.request.seed == 666
                and sequence.num_tokens > sequence.num_prompt_tokens + 4
            ):
                if not marker.exists():
                    marker.touch()
                    torch.empty(1 << 50, device=device)
                torch.zeros(1, device=device)[torch.tensor([1 << 20], device=device)]
        return forward(engine, step)

    Engine._forward = forward_badly
