"""Describing routes in /openapi.json. They read their own bodies, so FastAPI cannot infer them."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from radixq_gateway.http import schemas


def described(
    answer: Any, takes: type[BaseModel] | None = None, *, streams: bool = False, job: bool = False
) -> dict[str, Any]:
    """Arguments for a route's decorator. A `job` route can also answer with one."""
    responses: dict[int | str, Any] = {
        200: {"model": answer},
        "default": {"model": schemas.Error},
    }
    if streams:
        responses[200]["content"] = {"text/event-stream": {}}
    if job:
        responses[202] = {"model": schemas.Job}
    if takes is None:
        return {"responses": responses}
    schema = takes.model_json_schema(ref_template="#/components/schemas/{model}")
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"responses": responses, "openapi_extra": {"requestBody": body}}


def install(app: FastAPI) -> None:
    generate = app.openapi

    def with_definitions() -> dict[str, Any]:
        document = generate()
        for operation in (each for path in document["paths"].values() for each in path.values()):
            for media in operation.get("requestBody", {}).get("content", {}).values():
                document["components"]["schemas"] |= media["schema"].pop("$defs", {})
        return document

    app.openapi = with_definitions  # type: ignore[method-assign]
