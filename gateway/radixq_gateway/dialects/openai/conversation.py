"""What chat and Responses requests have in common."""

from typing import Annotated

from pydantic import Field

from radixq_gateway.dialects.base import Json
from radixq_gateway.dialects.constraints import ConstrainedParameters
from radixq_gateway.dialects.parameters import MAX_TOP_LOGPROBS, Metadata


class ConversationParameters(ConstrainedParameters):
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_TOP_LOGPROBS)] = 0
    parallel_tool_calls: bool = True
    chat_template_kwargs: Json = Field(default_factory=dict)
    metadata: Metadata = Field(default_factory=dict)
    # Hints about cost, speed or accounting, none of which changes an answer.
    prompt_cache_key: str = ""
    prompt_cache_options: Json = Field(default_factory=dict)
    prompt_cache_retention: str = ""
    safety_identifier: str = ""
    service_tier: str = "auto"
