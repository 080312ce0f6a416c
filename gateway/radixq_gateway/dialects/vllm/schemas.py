"""The bodies of vLLM's requests and responses."""

from typing import Annotated

from pydantic import BaseModel, Field

from radixq_gateway.dialects.openai.chat import CHAT, ChatRequest
from radixq_gateway.dialects.openai.chat_messages import ChatMessage
from radixq_gateway.dialects.openai.completions import COMPLETIONS
from radixq_gateway.translation.draft import Draft, DraftPrompt, TextDraft
from radixq_gateway.translation.endpoint import Endpoint
from radixq_gateway.translation.fields import ModelName, TokenIds
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse

_CHAT_ONLY = ("messages", "tools", "chat_template_kwargs", "continue_final_message")


class TokenizeRequest(ChatRequest):
    """It takes a whole chat request, so that its tokens are those of that request."""

    model: ModelName = ""
    prompt: str | None = None
    messages: Annotated[list[ChatMessage], Field(fail_fast=True)] = Field(default_factory=list)
    add_special_tokens: bool | None = None
    return_token_strs: bool = False

    @property
    def endpoint(self) -> Endpoint:
        """The endpoint that would generate from this prompt."""
        return CHAT if self.prompt is None else COMPLETIONS

    def draft(self) -> Draft:
        if self.prompt is None and not self.messages:
            refuse("prompt", "or `messages` is required", "missing_required_parameter")
        for field in _CHAT_ONLY:
            if self.prompt is not None and getattr(self, field):
                refuse(field, "cannot go with `prompt`")
        return super().draft()

    def _prompt(self) -> DraftPrompt:
        return super()._prompt() if self.prompt is None else TextDraft(self.prompt)


class DetokenizeRequest(RequestModel):
    UNSUPPORTED = {"skip_special_tokens": (False,)}

    model: ModelName = ""
    tokens: TokenIds


class Tokenized(BaseModel):
    count: int
    max_model_len: int
    tokens: list[int]
    token_strs: list[str] | None


class Detokenized(BaseModel):
    prompt: str


class Version(BaseModel):
    version: str
