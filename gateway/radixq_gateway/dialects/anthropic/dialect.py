"""Anthropic's API as a `Dialect`."""

from radixq_gateway.dialect import BEARER, Dialect, KeyHeader
from radixq_gateway.dialects.anthropic import routes
from radixq_gateway.dialects.anthropic.errors import error_body
from radixq_gateway.dialects.anthropic.messages import MESSAGES
from radixq_gateway.dialects.anthropic.schemas import MessageError
from radixq_gateway.routes.endpoints import endpoint_router

ANTHROPIC = Dialect(
    endpoints=[MESSAGES],
    routers=[endpoint_router(create_message=MESSAGES), routes.router],
    error_body=error_body,
    error_schema=MessageError,
    key_headers=[KeyHeader("x-api-key"), BEARER],
    request_id_header="request-id",
    ignored_query=["beta"],
)
