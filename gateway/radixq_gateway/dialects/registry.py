"""Every dialect, by the endpoint that is stored with its jobs."""

from radixq_gateway.dialects.openai.chat import CHAT
from radixq_gateway.dialects.openai.completions import COMPLETIONS
from radixq_gateway.dialects.openai.embeddings import CLASSIFY, EMBEDDINGS
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.dialects.sglang.generate import SGLANG

DIALECTS = {
    dialect.path: dialect
    for dialect in (CHAT, COMPLETIONS, RESPONSES, EMBEDDINGS, CLASSIFY, SGLANG)
}
