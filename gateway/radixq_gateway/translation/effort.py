"""A budget of thinking tokens is a target and not a limit, so it stands for an effort."""

from radixq_shared.jobs import ReasoningEffort

MEDIUM_BUDGET = 4096
HIGH_BUDGET = 16_384


def effort_for(budget: int) -> ReasoningEffort:
    return "low" if budget < MEDIUM_BUDGET else "medium" if budget < HIGH_BUDGET else "high"
