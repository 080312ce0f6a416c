"""The dialects that radixq speaks. The first is the default."""

from radixq_gateway.dialect import Dialects
from radixq_gateway.dialects.anthropic.dialect import ANTHROPIC
from radixq_gateway.dialects.openai.dialect import OPENAI
from radixq_gateway.dialects.sglang.dialect import SGLANG
from radixq_gateway.dialects.vllm.dialect import VLLM

DIALECTS = Dialects(OPENAI, ANTHROPIC, SGLANG, VLLM)
