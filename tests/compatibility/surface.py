"""What users can name: routes, fields, flags and the views' columns.

`python -m tests.compatibility.surface` adds what is new to `surface.txt`. It removes nothing.
"""

import tempfile
from contextlib import closing
from pathlib import Path

import typer
from fastapi.routing import iter_route_contexts
from sqlalchemy import inspect

import radixq_migrations
from radixq.main import app
from radixq_gateway.app import create_api
from radixq_shared.store import Database

RECORD = Path(__file__).with_name("surface.txt")


def recorded(*kinds):
    lines = RECORD.read_text().splitlines()
    return {line for line in lines if not kinds or line.split()[0] in kinds}


def http():
    api = create_api()
    for entry in iter_route_contexts(api.routes):  # also those that the document leaves out
        if not entry.path.startswith("/console/"):  # which serve only this version's page
            yield from (f"route {method} {entry.path_format}" for method in entry.methods)
    document = api.openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield from (f"parameter {route} {p['name']}" for p in operation.get("parameters", []))
            content = operation["responses"]["200"].get("content", {})
            event = content.get("text/event-stream", {}).get("itemSchema", {"properties": {}})
            sides = {
                f"{route} takes": operation.get("requestBody"),
                f"{route} gives": content.get("application/json"),
                f"{route} streams": event["properties"].get("data"),
                "* fails": operation["responses"]["default"],
            }
            for side, body in sides.items():
                names = _fields(body, document["components"]["schemas"])
                yield from (f"field {side} {name}" for name in names)


def _fields(schema, definitions, path=()):
    """Dotted names, down through lists, unions and references."""
    if isinstance(schema, list):
        for member in schema:
            yield from _fields(member, definitions, path)
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        if keyword == "$ref":
            name = value.rpartition("/")[2]
            yield from _fields(definitions.get(name), definitions | {name: None}, path)
        elif keyword == "properties":
            for name, member in value.items():
                yield ".".join((*path, name))
                yield from _fields(member, definitions, (*path, name))
        else:
            yield from _fields(value, definitions, path)


def commands(command=None, name="radixq"):
    command = command or typer.main.get_command(app)
    yield f"command {name}"
    for parameter in command.params:
        for spelling in filter(None, [*parameter.opts, parameter.envvar]):
            if spelling.startswith(("-", "RADIXQ_")):
                yield f"flag {name} {spelling}"
    for word, member in getattr(command, "commands", {}).items():
        yield from commands(member, f"{name} {word}")


def columns(database):
    schema = inspect(database.engine)
    for view in schema.get_view_names():
        yield from (f"column {view} {column['name']}" for column in schema.get_columns(view))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/radixq.db")) as database,
    ):
        radixq_migrations.upgrade(database)
        lines = recorded() | {*http(), *commands(), *columns(database)}
    RECORD.write_text("".join(f"{line}\n" for line in sorted(lines)))
