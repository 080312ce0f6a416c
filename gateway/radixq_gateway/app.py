"""The ASGI application."""

from fastapi import Depends, FastAPI
from opentelemetry.trace import Tracer
from starlette.types import ASGIApp

from radixq_gateway.admin import registry as admin
from radixq_gateway.auth.origins import OriginGuard
from radixq_gateway.console import site
from radixq_gateway.dialect import Dialect, Dialects
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.gateway import Gateway
from radixq_gateway.http import errors, openapi
from radixq_gateway.http.middleware.authentication import Authentication
from radixq_gateway.http.middleware.common_headers import CommonHeaders
from radixq_gateway.http.middleware.cors import Cors
from radixq_gateway.http.middleware.holdings import Holdings
from radixq_gateway.http.middleware.root_path import RootPath
from radixq_gateway.http.middleware.trailing_slash import TrailingSlash
from radixq_gateway.http.query import check_query
from radixq_gateway.http.route_table import RouteTable
from radixq_gateway.observability.middleware import Observation
from radixq_gateway.observability.tracing import Tracing
from radixq_gateway.routes import health, jobs, metrics, wanted_workers
from radixq_gateway.routes.endpoints import PlainRoute


def create_app(
    gateway: Gateway, dialects: Dialects = DIALECTS, tracer: Tracer | None = None
) -> ASGIApp:
    api, settings = create_api(dialects), gateway.settings
    api.state.gateway, api.state.render_pool = gateway, gateway.render_pool
    routes = api.state.routes = RouteTable(api, dialects)
    origins = OriginGuard(settings.allowed_origins, any_host=settings.allow_open_access)
    # Wrapped from outside, so that the answer to an unexpected error passes through them too.
    app: ASGIApp = Authentication(Holdings(api), routes, gateway.keyring, origins)
    app = TrailingSlash(app, routes)
    if settings.root_path:
        api.servers = [{"url": settings.root_path}]
        app = RootPath(app, routes, settings.root_path)
    if settings.allowed_origins:
        app = Cors(app, settings.allowed_origins)
    app = Observation(CommonHeaders(app), gateway.metrics)
    return Tracing(app, tracer) if tracer else app


def create_api(dialects: Dialects = DIALECTS) -> FastAPI:
    # The interactive docs are off because they load scripts from other sites. With a default
    # response, FastAPI leaves its own validation error out of /openapi.json.
    app = FastAPI(title="radixq", docs_url=None, redoc_url=None, responses={"default": {}})
    app.router.redirect_slashes = False  # see `TrailingSlash`
    app.state.dialects = dialects
    app.include_router(jobs.router, dependencies=[Depends(check_query)])
    for dialect in dialects:
        _add_routes(app, dialect)
    for router in admin.ROUTERS:
        app.include_router(router, prefix="/admin", dependencies=[Depends(check_query)])
    app.include_router(metrics.router)
    app.include_router(wanted_workers.router)
    app.include_router(health.router)
    site.install(app)
    errors.install(app)
    openapi.install(app, dialects)
    return app


def _add_routes(app: FastAPI, dialect: Dialect) -> None:
    checks = [Depends(check_query)] if dialect.checks_query else []
    for router in dialect.routers:
        if router.route_class is PlainRoute:
            # The busiest routes come first, and directly: an included router matches twice.
            app.router.routes[:0] = router.routes
        else:
            app.include_router(router, dependencies=checks)
