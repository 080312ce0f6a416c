"""python examples/caption_a_folder.py FOLDER

Prints a line of JSON for each image, through the SDK's Files and Batches. For a large folder, use
`radixq batch`, which splits the work and can resume it.
"""

import base64
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from openai import OpenAI

url = os.environ.get("RADIXQ_URL", "http://127.0.0.1:8000")
client = OpenAI(base_url=f"{url}/v1", api_key=os.environ.get("RADIXQ_API_KEY", "unused"))
model = os.environ.get("RADIXQ_MODEL") or client.models.list().data[0].id

with tempfile.TemporaryFile() as requests:
    for path in sorted(Path(sys.argv[1]).iterdir()):
        if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".webp", ".heic"):
            image = f"data:;base64,{base64.b64encode(path.read_bytes()).decode()}"
            content = [
                {"type": "image_url", "image_url": {"url": image, "detail": "low"}},
                {"type": "text", "text": "Write a short caption."},
            ]
            messages = [{"role": "user", "content": content}]
            body = {"model": model, "messages": messages, "max_tokens": 30, "temperature": 0}
            line = {"custom_id": path.name, "method": "POST", "url": "/v1/chat/completions"}
            requests.write(json.dumps(line | {"body": body}).encode() + b"\n")
    requests.seek(0)
    file = client.files.create(file=("captions.jsonl", requests), purpose="batch")

batch = client.batches.create(
    input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
)
while batch.status not in ("completed", "failed", "expired", "cancelled"):
    time.sleep(0.5)
    batch = client.batches.retrieve(batch.id)

if batch.output_file_id:
    for result in map(json.loads, client.files.content(batch.output_file_id).iter_lines()):
        caption = result["response"]["body"]["choices"][0]["message"]["content"]
        print(json.dumps({"image": result["custom_id"], "caption": caption}))
if batch.error_file_id:
    sys.exit(client.files.content(batch.error_file_id).text)
if batch.errors:
    sys.exit(batch.errors.to_json())
