"""The ASGI application."""

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from radixq_gateway.console import site
from radixq_gateway.dialects.openai.routes import (
    batches,
    files,
    inference,
    stored_completions,
    stored_responses,
    webhook_endpoints,
)
from radixq_gateway.dialects.sglang import routes as sglang
from radixq_gateway.gateway import Gateway
from radixq_gateway.http import errors, openapi
from radixq_gateway.http.middleware import Authentication, CommonHeaders
from radixq_gateway.http.query import check_query
from radixq_gateway.observability.middleware import Observation
from radixq_gateway.routes import jobs, metrics, status


def create_app(gateway: Gateway) -> ASGIApp:
    app = create_api()
    app.state.gateway = gateway
    # Wrapped from outside, so that the answer to an unexpected error passes through them too.
    guarded = Authentication(app, gateway.keyring, gateway.settings.allow_open_access)
    return Observation(CommonHeaders(guarded), gateway.metrics)


def create_api() -> FastAPI:
    # The interactive docs are off because they load scripts from other sites.
    app = FastAPI(
        title="radixq", docs_url=None, redoc_url=None, dependencies=[Depends(check_query)]
    )
    # The busiest routes come first, and directly: an included router matches each request twice.
    app.router.routes[:0] = inference.router.routes
    stored = (jobs, stored_completions, stored_responses, files, batches, webhook_endpoints)
    for routes in (sglang, *stored, metrics, status):
        app.include_router(routes.router)
    site.install(app)
    errors.install(app)
    openapi.install(app)
    return app
