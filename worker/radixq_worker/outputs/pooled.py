"""From the engine's pooled vector to an embedding or a class."""

import numpy as np
from numpy.typing import NDArray

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Choice, Echo, FinishReason
from radixq_worker.engine.protocol import Token
from radixq_worker.models.pooling import Pooling, PoolingActivation


class PooledOutput:
    """The counterpart of `TextOutput` for a choice that is one vector and has no tokens."""

    def __init__(self, index: int, pooling: Pooling, dimensions: int | None) -> None:
        self.token_ids: list[int] = []
        self.finish_reason: FinishReason | None = None
        self._index = index
        self._pooling = pooling
        self._width = dimensions or pooling.width
        self._vector = b""

    def push(self, token: Token, echo: Echo | None = None) -> Delta:
        delta = Delta(self._index, 0, [], "", finish_reason="stop", vector=token.vector)
        self.replay(delta)
        return delta

    def replay(self, delta: Delta) -> None:
        self._vector, self.finish_reason = delta.vector, "stop"

    def choice(self) -> Choice:
        if not self._vector:
            return Choice("", [], None, None)
        values, labels = np.frombuffer(self._vector, "<f4")[: self._width], self._pooling.labels
        vector = _activate(values.astype(np.float64), self._pooling.activation).astype("<f4")
        label = labels[values.argmax()] if labels else ""
        return Choice("", [], None, self.finish_reason, vector=vector.tobytes(), label=label)


def _activate(values: NDArray[np.float64], activation: PoolingActivation) -> NDArray[np.float64]:
    match activation:
        case PoolingActivation.NONE:
            return values
        case PoolingActivation.UNIT_LENGTH:
            return values / (np.linalg.norm(values) or 1)
        case PoolingActivation.SOFTMAX:
            return np.exp(values - float(np.logaddexp.reduce(values)))
        case PoolingActivation.SIGMOID:
            return np.exp(-np.logaddexp(0, -values))
