"""The bodies in /openapi.json. Routes read and write their own, so FastAPI cannot infer them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from radixq_gateway.dialect import Dialects
from radixq_gateway.http.route_table import Entry, RouteTable
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import EventSchema

_Schemas = Callable[[Any], Json]  # from a type to its JSON schema


def install(app: FastAPI, dialects: Dialects) -> None:
    without_bodies = app.openapi

    @cache
    def document() -> Json:
        return _with_bodies(without_bodies(), RouteTable(app, dialects))

    app.openapi = document  # type: ignore[method-assign]


def _with_bodies(document: Json, routes: RouteTable) -> Json:
    entries = [entry for entry in routes if getattr(entry.route, "include_in_schema", False)]
    entries = [entry for entry in entries if entry.route.path_format in document["paths"]]
    schema_of, definitions = _describe(kind for entry in entries for kind in _types(entry))
    for entry in entries:
        for method in entry.route.methods or ():
            _add_bodies(
                document["paths"][entry.route.path_format][method.lower()], entry, schema_of
            )
    schemas = document.setdefault("components", {}).get("schemas", {}) | definitions
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    return document


def _types(entry: Entry) -> Iterator[Any]:
    operation = entry.operation
    events = operation.streams and operation.streams.json
    yield from filter(None, (operation.takes, operation.returns, events))
    yield from (*operation.also_returns.values(), entry.dialect.error_schema)


def _describe(types: Iterable[Any]) -> tuple[_Schemas, Json]:
    """All in one pass, so that two dialects' classes of the same name get different names."""
    schemas, shared = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in dict.fromkeys(types)],
        ref_template="#/components/schemas/{model}",
    )
    return lambda kind: schemas[kind, "validation"], shared.get("$defs", {})


def _add_bodies(described: Json, entry: Entry, schema_of: _Schemas) -> None:
    def content(kind: Any) -> Json:
        return {"content": {"application/json": {"schema": schema_of(kind)}}}

    operation, responses = entry.operation, described["responses"]
    if operation.takes:
        described["requestBody"] = {"required": True, **content(operation.takes)}
    if operation.returns:
        responses["200"] |= content(operation.returns)
    if operation.streams:
        event = _event(operation.streams, schema_of)
        responses["200"]["content"]["text/event-stream"] = {"itemSchema": event}
    for status, kind in operation.also_returns.items():
        responses[str(status)] = {"description": HTTPStatus(status).phrase, **content(kind)}
    responses["default"] = {"description": "Error", **content(entry.dialect.error_schema)}
    for name in operation.query_maps:
        schema = {"type": "object", "additionalProperties": {"type": "string"}}
        parameter = {"name": name, "in": "query", "style": "deepObject", "schema": schema}
        described.setdefault("parameters", []).append(parameter | {"explode": True})


def _event(events: EventSchema, schema_of: _Schemas) -> Json:
    """One server-sent event, as OpenAPI 3.2 and FastAPI describe it."""
    text = {"type": "string"}
    data: Json = {
        **text,
        "contentMediaType": "application/json",
        "contentSchema": schema_of(events.json),
    }
    if events.sentinel:
        data = {"anyOf": [data, {"const": events.sentinel}]}
    properties = {"data": data, "event": text, "id": text}
    return {"type": "object", "required": ["data"], "properties": properties}
