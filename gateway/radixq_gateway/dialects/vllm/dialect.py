"""vLLM's own routes as a `Dialect`. None of them makes a job, and errors have OpenAI's shape."""

from radixq_gateway.dialect import Dialect
from radixq_gateway.dialects.openai.errors import Error, error_body
from radixq_gateway.dialects.vllm.routes import router

VLLM = Dialect(
    endpoints=[],
    routers=[router],
    error_body=error_body,
    error_schema=Error,
    checks_query=False,  # it has no lists that an ignored filter could lengthen
)
