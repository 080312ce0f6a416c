"""What chat and Responses requests have in common."""

from pydantic import Field

from radixq_gateway.dialects.openai.constraints import ConstrainedParameters
from radixq_gateway.dialects.openai.parameters import Metadata
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.fields import TopLogprobs
from radixq_gateway.translation.limits import enforce, list_length
from radixq_shared.settings import RequestLimits


class ConversationParameters(ConstrainedParameters):
    top_logprobs: TopLogprobs = 0
    parallel_tool_calls: bool = True
    chat_template_kwargs: Json = Field(default_factory=dict)
    metadata: Metadata = Field(default_factory=dict)
    safety_identifier: str = ""  # succeeds `user`
    # Hints about cost, speed or accounting, none of which changes an answer.
    prompt_cache_key: str = ""
    prompt_cache_options: Json = Field(default_factory=dict)
    prompt_cache_retention: str = ""
    service_tier: str = "auto"

    @property
    def end_user(self) -> str:
        return self.safety_identifier or self.user


def check_message_counts(body: Json, param: str, limits: RequestLimits) -> None:
    """Count the messages in `body[param]`, and their parts, before they are validated."""
    if isinstance(messages := body.get(param), list):
        enforce(limits, "max_messages", len(messages), param)
        parts = sum(
            list_length(message.get("content")) + list_length(message.get("tool_calls"))
            for message in messages
            if isinstance(message, dict)
        )
        enforce(limits, "max_content_parts", parts, param)
