"""Refusing query parameters that a route would ignore.

A filter that is ignored lists everything, and a script then acts on all of it.
"""

import re

from fastapi import Request
from fastapi.routing import APIRoute

from radixq_gateway.http.operation import operation_of
from radixq_shared.errors import refuse

_MAP_ENTRY = re.compile(r"(?P<map>\w+)\[(?P<key>.*)\]", re.DOTALL)
# When empty, this does not match everything. Nor does the entry of a map.
_MAY_BE_EMPTY = ("before_id",)


async def check_query(request: Request) -> None:
    """A dependency of routes. It compares the query with what the route declares."""
    route: APIRoute = request.scope["route"]
    operation = operation_of(route.endpoint)
    known = [field.alias for field in route.dependant.query_params]
    ignored = (*request.scope["dialect"].ignored_query, *operation.ignored_query)
    first_values: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in ignored:
            continue
        shown, entry = name[:100], _MAP_ENTRY.fullmatch(name)
        is_entry = entry is not None and entry["map"] in operation.query_maps
        if not is_entry and name not in known:
            maps = (f"{each}[NAME]" for each in operation.query_maps)
            takes = ", ".join(f"`{each}`" for each in (*known, *maps)) or "none"
            problem = f"is not a query parameter of this route, which takes {takes}"
            refuse(shown, problem, code="unknown_parameter")
        if not value and not is_entry and name not in _MAY_BE_EMPTY:
            refuse(shown, "is empty. Give it a value, or leave it out")
        if first_values.setdefault(name, value) != value:
            refuse(shown, "takes one value, and was given several")


def query_map(request: Request, name: str) -> dict[str, str]:
    """The pairs that the query gives as `name[KEY]=VALUE`."""
    entries = ((_MAP_ENTRY.fullmatch(each), value) for each, value in request.query_params.items())
    return {entry["key"]: value for entry, value in entries if entry and entry["map"] == name}
