"""How the end of a job is named, in a response's status and in webhooks' events."""

from radixq_shared.jobs import Outcome, Status


def response_status(outcome: Outcome) -> str:
    if outcome.error:
        return "cancelled" if outcome.status == Status.CANCELLED else "failed"
    return "incomplete" if outcome.choices[0].finish_reason == "length" else "completed"
