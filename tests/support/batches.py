"""Batch files, and running them through the SDK."""

import json

from tests.support.servers import eventually

CHAT = "/v1/chat/completions"
ENDED = ("completed", "failed", "cancelled", "expired")


def line(custom_id, model, content="Hello", url=CHAT, **options):
    body = {"model": model, "temperature": 0, "ignore_eos": True}
    if url == CHAT:
        body |= {"messages": [{"role": "user", "content": content}], "max_tokens": 4}
    request = {"custom_id": custom_id, "method": "POST", "url": url, "body": body | options}
    return json.dumps(request, ensure_ascii=False)


def jsonl(lines):
    return "".join(f"{each}\n" for each in lines).encode()


def start(client, data, endpoint=CHAT, window="24h", **options):
    file = client.files.create(file=("requests.jsonl", data), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint=endpoint, completion_window=window, **options
    )


def until(client, batch, is_reached):
    return eventually(lambda: is_reached(now := client.batches.retrieve(batch.id)) and now, 60)


def ended(client, batch):
    return until(client, batch, lambda now: now.status in ENDED)


def results(client, file_id):
    """Split as a careless reader would, at every kind of line break."""
    text = client.files.content(file_id).text if file_id else ""
    return [json.loads(each) for each in text.splitlines()]


def answers(client, batch):
    return [
        (each["custom_id"], each["response"]["body"]["choices"][0]["message"]["content"])
        for each in results(client, batch.output_file_id)
    ]
