"""oneDNN's blocked layout, for bfloat16 weights on a CPU that has bfloat16 instructions.

oneDNN reorders a plain matrix for every matmul, which takes longer than a small matmul does.
"""

import torch
from torch import Tensor

from radixq_worker.kernels.pytorch.panel_layout import multiplies_natively

USUAL_ROWS = 16  # only a hint: the layout serves any number


def is_faster(dtype: torch.dtype) -> bool:
    # The operator is private to PyTorch, so a release may drop it.
    return multiplies_natively(dtype) and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


def reorder(matrix: Tensor) -> Tensor:
    blocks: Tensor = torch.ops.mkldnn._reorder_linear_weight(matrix, USUAL_ROWS)
    return blocks


def product(x: Tensor, blocks: Tensor) -> Tensor:
    out: Tensor = torch.ops.mkldnn._linear_pointwise(x, blocks, None, "none", [], "")
    return out
