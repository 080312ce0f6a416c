"""Every dialect, by the endpoint that is stored with its jobs."""

from radixq_gateway.dialects.chat import CHAT
from radixq_gateway.dialects.completions import COMPLETIONS
from radixq_gateway.dialects.pooling import CLASSIFY, EMBEDDINGS
from radixq_gateway.dialects.responses import RESPONSES
from radixq_gateway.dialects.sglang import SGLANG

DIALECTS = {
    dialect.endpoint: dialect
    for dialect in (CHAT, COMPLETIONS, RESPONSES, EMBEDDINGS, CLASSIFY, SGLANG)
}
