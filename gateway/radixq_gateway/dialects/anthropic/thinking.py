"""Whether the model thinks, how hard, and whether the answer shows it."""

from typing import Literal

from radixq_gateway.translation.fields import Count
from radixq_gateway.translation.models import RequestModel
from radixq_shared.jobs import ReasoningEffort

Effort = Literal["low", "medium", "high", "xhigh", "max"]

# A budget is a target and not a limit, so it stands for an effort.
MEDIUM_BUDGET = 4096
HIGH_BUDGET = 16_384


class ThinkingConfig(RequestModel):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: Count = MEDIUM_BUDGET
    display: Literal["summarized", "omitted"] = "summarized"


def reasoning_effort(thinking: ThinkingConfig | None, effort: Effort | None) -> ReasoningEffort:
    """A client that asks for no thinking expects its text in the first block."""
    if thinking is None:
        return effort or "none"
    if thinking.type not in ("enabled", "adaptive"):
        return "none"
    budget = thinking.budget_tokens
    return effort or (
        "low" if budget < MEDIUM_BUDGET else "medium" if budget < HIGH_BUDGET else "high"
    )
