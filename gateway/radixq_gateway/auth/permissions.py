"""Who may call which route. A route that is not listed here is for admins only."""

from radixq_gateway.auth.keyring import Role
from radixq_shared.errors import RequestError

_SGLANG = (
    "POST /generate",
    "GET /get_model_info",
    "GET /model_info",
    "GET /get_server_args",
    "GET /get_server_info",
    "GET /server_info",
)
_INFERENCE = {
    "POST /v1/chat/completions",
    "POST /v1/completions",
    "POST /v1/responses",
    "POST /v1/embeddings",
    "POST /v1/classify",
    "POST /v1/files",
    "POST /v1/batches",
    "GET /v1/models",
    "GET /v1/models/{name}",
    "GET /v1/webhook_event_types",
    "GET /openapi.json",
    "HEAD /openapi.json",
    *_SGLANG,
    *(route.replace(" ", " /sglang/{model}") for route in _SGLANG),
}
# An id cannot be guessed, so anonymous callers reach only what they have been given.
_BY_ID = {
    "GET /v1/jobs/{job_id}",
    "DELETE /v1/jobs/{job_id}",
    "POST /v1/jobs/{job_id}/cancel",
    "GET /v1/chat/completions/{completion_id}",
    "POST /v1/chat/completions/{completion_id}",
    "DELETE /v1/chat/completions/{completion_id}",
    "GET /v1/chat/completions/{completion_id}/messages",
    "GET /v1/responses/{response_id}",
    "DELETE /v1/responses/{response_id}",
    "POST /v1/responses/{response_id}/cancel",
    "GET /v1/responses/{response_id}/input_items",
    "GET /v1/files/{file_id}",
    "DELETE /v1/files/{file_id}",
    "GET /v1/files/{file_id}/content",
    "GET /v1/batches/{batch_id}",
    "POST /v1/batches/{batch_id}/cancel",
}
# Lists and webhooks give out all of a tenant's ids, and anonymous callers share one tenant.
_HISTORY = {
    "GET /v1/jobs",
    "GET /v1/chat/completions",
    "GET /v1/files",
    "GET /v1/batches",
    "GET /v1/webhook_endpoints",
    "POST /v1/webhook_endpoints",
    "GET /v1/webhook_endpoints/{endpoint_id}",
    "POST /v1/webhook_endpoints/{endpoint_id}",
    "DELETE /v1/webhook_endpoints/{endpoint_id}",
    "POST /v1/webhook_endpoints/{endpoint_id}/rotate_secret",
    "POST /v1/webhook_endpoints/{endpoint_id}/test",
}
# Metrics hold no content and no id. They do show the load, which keys should not see of each other.
_METRICS = {"GET /metrics"}

_ALLOWED = {
    Role.ANONYMOUS: _INFERENCE | _BY_ID | _METRICS,
    Role.USER: _INFERENCE | _BY_ID | _HISTORY,
    Role.METRICS: _METRICS,
}


def require(role: Role, route: str) -> None:
    """`route` is a method and a path's template, such as `GET /v1/jobs/{job_id}`."""
    if role is Role.ADMIN or route in _ALLOWED[role]:
        return
    if role is Role.ANONYMOUS:
        raise RequestError(
            "This needs the admin token. Run `radixq token` with the server's --data-dir or "
            "--database, and send what it prints as the API key.",
            code="admin_token_required",
            status=401,
            headers={"www-authenticate": "Bearer"},
        )
    if role is Role.METRICS:
        raise RequestError("This key may only read /metrics.", code="metrics_only", status=403)
    wanted = "an admin key, or one made with --metrics" if route in _METRICS else "an admin key"
    raise RequestError(f"This needs {wanted}.", code="admin_required", status=403)
