"""The layout of dense weights on a CPU: `[panels, inputs, PANEL_WIDTH]`.

A panel holds the weights of 32 outputs. A product reads it once, from start to end, and keeps those
outputs' sums in vector registers.
"""

from torch import Tensor

PANEL_WIDTH = 32


def fill_panels(panels: Tensor, matrix: Tensor) -> None:
    """Copy in an `[outputs, inputs]` matrix. Zeros fill the rest of its last panel."""
    whole, rest = divmod(len(matrix), PANEL_WIDTH)
    panels[:whole] = matrix[: whole * PANEL_WIDTH].unflatten(0, (whole, PANEL_WIDTH)).mT
    if rest:
        panels[whole].zero_()[:, :rest] = matrix[-rest:].T
