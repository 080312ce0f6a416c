"""python examples/ask_about_a_photo.py PHOTO [QUESTION]"""

import base64
import os
import sys
from pathlib import Path

from openai import OpenAI

url = os.environ.get("RADIXQ_URL", "http://127.0.0.1:8000")
client = OpenAI(base_url=f"{url}/v1", api_key=os.environ.get("RADIXQ_API_KEY", "unused"))
model = os.environ.get("RADIXQ_MODEL") or client.models.list().data[0].id

photo = base64.b64encode(Path(sys.argv[1]).read_bytes()).decode()
question = [
    {"type": "image_url", "image_url": {"url": f"data:;base64,{photo}", "detail": "low"}},
    {"type": "text", "text": sys.argv[2] if len(sys.argv) > 2 else "What is in this picture?"},
]
for chunk in client.chat.completions.create(
    model=model,
    messages=[{"role": "user", "content": question}],
    max_tokens=60,
    temperature=0,
    stream=True,
):
    print(chunk.choices[0].delta.content or "", end="", flush=True)
print()
