"""The ASGI application."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from radixq_gateway.gateway import Gateway
from radixq_gateway.http import errors
from radixq_gateway.http.middleware import RequestId, SameOrigin
from radixq_gateway.routes import inference, status


def create_app(gateway: Gateway) -> ASGIApp:
    # The interactive docs are off because they load scripts from other sites.
    app = FastAPI(title="radixq", docs_url=None, redoc_url=None)
    app.state.gateway = gateway
    app.include_router(inference.router)
    app.include_router(status.router)
    errors.install(app)
    # Wrapped from outside, so that the answer to an unexpected error passes through them too.
    return RequestId(SameOrigin(app))
