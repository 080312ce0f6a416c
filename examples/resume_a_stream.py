"""python examples/resume_a_stream.py QUESTION

Prints an answer whole, even if its connection breaks or its gateway is killed.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import httpx2
import openai

MAX_TRIES = 20  # in a row, without a new event

url = os.environ.get("RADIXQ_URL", "http://127.0.0.1:8000")
client = openai.OpenAI(base_url=f"{url}/v1", api_key=os.environ.get("RADIXQ_API_KEY", "unused"))
model = os.environ.get("RADIXQ_MODEL") or client.models.list().data[0].id


def events(headers: dict[str, str], **request: Any) -> Iterator[dict[str, str]]:
    """The SDK's own iterator hides the events' ids, so this reads the lines."""
    create = client.chat.completions.with_streaming_response.create
    with create(stream=True, extra_headers=headers, **request) as response:
        event = {}
        for line in response.iter_lines():
            if line.startswith(":"):  # a comment, which keeps a quiet connection alive
                continue
            if line:
                name, _, value = line.partition(": ")
                event[name] = value
            elif event:
                yield event
                event = {}


def chunks(**request: Any) -> Iterator[Any]:
    headers, tries = {"Idempotency-Key": uuid4().hex}, 0
    while tries < MAX_TRIES:
        try:
            for event in events(headers, **request):
                if "id" not in event:  # this connection has failed, and the job has not
                    print(json.loads(event["data"])["error"]["message"], file=sys.stderr)
                    break
                if event["data"] == "[DONE]":
                    return
                headers["Last-Event-ID"], tries = event["id"], 0
                yield json.loads(event["data"])
        except (openai.APIConnectionError, httpx2.TransportError):
            pass
        except openai.InternalServerError as error:
            if error.status_code not in (502, 503):
                raise
        print("[resuming]", file=sys.stderr)
        tries += 1
        time.sleep(0.5)
    sys.exit("The stream could not be resumed.")


messages = [{"role": "user", "content": sys.argv[1]}]
for chunk in chunks(model=model, messages=messages, max_tokens=300):
    if "error" in chunk:
        sys.exit(chunk["error"]["message"])
    print(chunk["choices"][0]["delta"].get("content", ""), end="", flush=True)
print()
