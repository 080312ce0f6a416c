"""How a response continues an earlier response."""

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import ContinuationRules
from radixq_shared.errors import RequestError

_PARAM = "previous_response_id"


def count_instructions(options: Json) -> int:
    """`instructions` and `text.verbosity` become the first message, for their own response only."""
    verbosity = options.get("text", {}).get("verbosity", "medium")
    return 1 if options["instructions"] or verbosity != "medium" else 0


def _not_stored(response_id: str) -> RequestError:
    message = f"The response {response_id!r} is not stored."
    return RequestError(message, code="previous_response_not_found", status=404, param=_PARAM)


CONTINUATION = ContinuationRules(_PARAM, _not_stored, count_instructions)
