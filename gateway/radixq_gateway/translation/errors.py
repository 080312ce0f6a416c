"""radixq's own format for an error, which a job has in /v1/jobs. It was taken from OpenAI's."""

from radixq_gateway.translation.draft import Json
from radixq_shared.jobs import OUT_OF_BUDGET, Failure


def error_json(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    if failure.status == 429:
        kind = failure.code if failure.code == OUT_OF_BUDGET.code else "rate_limit_error"
    return {"message": failure.message, "type": kind, "param": failure.param, "code": failure.code}
