"""Whether the model thinks, how hard, and whether the answer shows it."""

from typing import Literal

from radixq_gateway.translation.effort import MEDIUM_BUDGET, effort_for
from radixq_gateway.translation.fields import Count
from radixq_gateway.translation.models import RequestModel
from radixq_shared.jobs import ReasoningEffort

Effort = Literal["low", "medium", "high", "xhigh", "max"]


class ThinkingConfig(RequestModel):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: Count = MEDIUM_BUDGET
    display: Literal["summarized", "omitted", "updates", "titles"] = "summarized"


def reasoning_effort(thinking: ThinkingConfig | None, effort: Effort | None) -> ReasoningEffort:
    """A client that asks for no thinking expects its text in the first block."""
    if thinking is None:
        return effort or "none"
    if thinking.type not in ("enabled", "adaptive"):
        return "none"
    return effort or effort_for(thinking.budget_tokens)
