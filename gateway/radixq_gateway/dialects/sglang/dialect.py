"""SGLang's native API as a `Dialect`. Its errors have OpenAI's shape."""

from radixq_gateway.dialect import Dialect
from radixq_gateway.dialects.openai.errors import Error, error_body
from radixq_gateway.dialects.sglang.generate import GENERATE
from radixq_gateway.dialects.sglang.routes import router

SGLANG = Dialect(
    endpoints=[GENERATE],
    routers=[router],
    error_body=error_body,
    error_schema=Error,
    checks_query=False,  # it has no lists that an ignored filter could lengthen
)
