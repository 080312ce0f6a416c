"""The ASGI application."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from radixq_gateway.gateway import Gateway
from radixq_gateway.http import errors, openapi
from radixq_gateway.http.middleware import Authentication, CommonHeaders
from radixq_gateway.routes import (
    batches,
    files,
    inference,
    jobs,
    status,
    stored_completions,
    stored_responses,
    webhook_endpoints,
)


def create_app(gateway: Gateway) -> ASGIApp:
    # The interactive docs are off because they load scripts from other sites.
    app = FastAPI(title="radixq", docs_url=None, redoc_url=None)
    app.state.gateway = gateway
    stored = (jobs, stored_completions, stored_responses, files, batches, webhook_endpoints)
    for routes in (inference, *stored, status):
        app.include_router(routes.router)
    errors.install(app)
    openapi.install(app)
    # Wrapped from outside, so that the answer to an unexpected error passes through them too.
    return CommonHeaders(Authentication(app, gateway.keyring, gateway.settings.allow_open_access))
