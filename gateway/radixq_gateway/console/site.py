"""Serving the console. Its files hold no data and need no key, while its routes need an admin."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from radixq_gateway.auth.permissions import Access
from radixq_gateway.console import batch_routes, overview_routes, request_routes
from radixq_gateway.console.history import History
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.query import check_query

POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob: data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # assigning to innerHTML is an error
)


@Operation(Access.PUBLIC)
class _Files(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["content-security-policy"] = "; ".join(POLICY)
        response.headers["cache-control"] = "no-cache"  # or an upgrade would mix two versions
        return response


async def _session() -> Response:
    """Every page polls this, and so learns when its key has stopped working."""
    return Response(status_code=204)


@Operation(Access.PUBLIC)
async def _drop_slash() -> Response:
    """The page's links are relative to `/console`. So is this one, for the sake of proxies."""
    return RedirectResponse("../console")


def install(app: FastAPI) -> None:
    files = _Files(directory=Path(__file__).with_name("static"))

    @Operation(Access.PUBLIC)
    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_api_route("/console", page, include_in_schema=False)
    app.add_api_route("/console/", _drop_slash, include_in_schema=False)
    checks = [Depends(check_query)]
    app.add_api_route(
        "/console/api/session", _session, dependencies=checks, include_in_schema=False
    )
    app.mount("/console/static", files)
    app.state.history = History()
    app.state.decoding = asyncio.Lock()  # one image at a time, since each may be huge
    for routes in (overview_routes, request_routes, batch_routes):
        app.include_router(
            routes.router,
            prefix="/console/api",
            dependencies=checks,
            include_in_schema=False,  # they serve this version's page, and are no stable surface
        )
