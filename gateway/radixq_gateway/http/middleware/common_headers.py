"""The headers of every response."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radixq_shared.ids import new_id


class CommonHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["request_id"] = new_id("req_")
        scope["request_id_headers"] = {b"x-request-id"}
        scope["response_headers"] = {}  # for whatever the response turns out to be

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["status"] = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    *scope["response_headers"].items(),
                    *((name, scope["request_id"].encode()) for name in scope["request_id_headers"]),
                    (b"x-content-type-options", b"nosniff"),  # users' text is never taken for HTML
                ]
            await send(message)

        await self._app(scope, receive, send_with_headers)
