"""The service's part in embedding and classifying: what the engine reads, and what that means."""

import numpy as np
from numpy.typing import NDArray

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Choice, Echo, Failure, FinishReason
from radixq_worker.engine.protocol import Token
from radixq_worker.models.pooling import Activation, Pooling

OVERFLOW = Failure(
    500,
    "not_finite",
    "The model's output is not finite. In float16, another --dtype may help.",
)


class PooledOutput:
    """In place of an `TextOutput`: a choice that has no tokens, and comes in one piece."""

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


def _activate(values: NDArray[np.float64], activation: Activation) -> NDArray[np.float64]:
    match activation:
        case Activation.NONE:
            return values
        case Activation.UNIT_LENGTH:
            return values / (np.linalg.norm(values) or 1)
        case Activation.SOFTMAX:
            return np.exp(values - float(np.logaddexp.reduce(values)))
        case Activation.SIGMOID:
            return np.exp(-np.logaddexp(0, -values))
