"""Refusing query parameters that a route would ignore.

A filter that is ignored lists everything, and a script then acts on all of it.
"""

from fastapi import Request
from fastapi.routing import APIRoute

from radixq_shared.errors import refuse

METADATA_FILTER = "metadata[NAME]"

# Probes, scrapers and links to the console's page add parameters of their own.
_CHECKED_PATHS = ("/v1/", "/console/api/")
# Clients add these by themselves, and they narrow nothing.
_ALWAYS_HARMLESS = ("api-version",)
_HARMLESS = {
    "/v1/models": ("client_version", "limit"),  # the list has one page
    # A stored response comes with all that it has.
    "/v1/responses/{response_id}": ("include", "include[]", "include_obfuscation"),
    "/v1/responses/{response_id}/input_items": ("include", "include[]"),
}
# FastAPI cannot declare a family of names, so this route reads them itself.
_UNDECLARED = {("GET", "/v1/chat/completions"): (METADATA_FILTER,)}
# An empty one of these does not match everything.
_MAY_BE_EMPTY = (METADATA_FILTER, "before_id")


async def check_query(request: Request) -> None:
    """A dependency of the application. It compares the query with what the route declares."""
    if not request.scope["path"].startswith(_CHECKED_PATHS):
        return
    route: APIRoute = request.scope["route"]
    known = [field.alias for field in route.dependant.query_params]
    known += _UNDECLARED.get((request.method, route.path), ())
    harmless = _ALWAYS_HARMLESS + _HARMLESS.get(route.path, ())
    first_values: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in harmless:
            continue
        kind = name if metadata_name(name) is None else METADATA_FILTER
        shown = name[:100]
        if kind not in known:
            takes = ", ".join(f"`{each}`" for each in known) or "none"
            problem = f"is not a query parameter of this route, which takes {takes}"
            refuse(shown, problem, code="unknown_parameter")
        if not value and kind not in _MAY_BE_EMPTY:
            refuse(shown, "is empty. Give it a value, or leave it out")
        if first_values.setdefault(name, value) != value:
            refuse(shown, "takes one value, and was given several")


def metadata_name(parameter: str) -> str | None:
    """The NAME in `metadata[NAME]`."""
    is_filter = parameter.startswith("metadata[") and parameter.endswith("]")
    return parameter.removeprefix("metadata[").removesuffix("]") if is_filter else None
