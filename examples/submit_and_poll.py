"""python examples/submit_and_poll.py QUESTION"""

import os
import sys
from typing import Any
from uuid import uuid4

from openai import OpenAI

url = os.environ.get("RADIXQ_URL", "http://127.0.0.1:8000")
client = OpenAI(base_url=f"{url}/v1", api_key=os.environ.get("RADIXQ_API_KEY", "unused"))
model = os.environ.get("RADIXQ_MODEL") or client.models.list().data[0].id

accepted = client.chat.completions.create(
    model=model,
    messages=[{"role": "user", "content": sys.argv[1]}],
    max_tokens=60,
    temperature=0,
    # With a key, the SDK's own retries cannot make a second job.
    extra_headers={"Prefer": "respond-async", "Idempotency-Key": uuid4().hex},
)
print(f"Submitted {accepted.id}", file=sys.stderr)

# Any process can do the rest, at any time and on any gateway.
job: Any = {"status": "queued"}
while job["status"] in ("queued", "running"):
    job = client.get(f"/jobs/{accepted.id}?wait=30", cast_to=object)
if job["error"]:
    sys.exit(job["error"]["message"])
print(job["result"]["choices"][0]["message"]["content"])
