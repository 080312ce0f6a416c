"""A stand-in for the Files and Batches APIs, which answers every line at once."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWER = "This is an answer of about the length that a short caption or a verdict would have."


class _Handler(BaseHTTPRequestHandler):
    """The id of a file or a batch is its number of lines."""

    def do_POST(self) -> None:
        left = int(self.headers["content-length"])
        if self.path == "/v1/batches":
            self._send_batch(json.loads(self.rfile.read(left))["input_file_id"])
            return
        lines = 0
        while left:
            piece = self.rfile.read(min(left, 1 << 20))
            left -= len(piece)
            lines += piece.count(b"\n") - piece.count(b"\r")  # the form's own lines end with both
        self._send({"id": str(lines)})

    def do_GET(self) -> None:
        match self.path.split("/")[2:]:
            case ["models"]:
                self._send({"data": [{"id": "instant", "task": "generate"}]})
            case ["batches", id]:
                self._send_batch(id)
            case ["files", id, "content"]:
                choice = {"message": {"content": ANSWER}, "finish_reason": "stop"}
                response = {"status_code": 200, "body": {"choices": [choice]}}
                numbers = range(1, int(id) + 1)
                self._send(
                    *({"id": f"r-{n}", "response": response, "error": None} for n in numbers)
                )

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def _send_batch(self, id: str) -> None:
        self._send({"id": id, "status": "completed", "output_file_id": id, "error_file_id": None})

    def _send(self, *values: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(f"{json.dumps(value)}\n" for value in values).encode())


@contextmanager
def instant_api() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
