"""What 15 MB of input costs on a model with a 128k context: `python -m benchmarks.huge_inputs`.

The memory is that of `radixq serve` without its engine, so it covers the gateway and the service.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.dummy_models import write_model
from benchmarks.processes import Role
from benchmarks.resident import peak_megabytes, reset_peak
from radixq_worker.models.loading.hub import locate

CONTEXT = 128 << 10
SIZE = 15_000_000
CSV = "1041,2026-03-01,17.25,north\n"
# A prompt that is cut to the whole context pays for its truncation, and is then refused.
TRUNCATED = {"truncate_prompt_tokens": CONTEXT}

Body = dict[str, Any]


def repeated(unit: str, size: int = SIZE) -> str:
    return unit * (size // len(unit.encode()))


def chat(text: str) -> Body:
    return {"messages": [{"role": "user", "content": text}]}


def _after_call(arguments: str) -> Body:
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
    turns = [{"role": "assistant", "tool_calls": [call]}]
    result = {"role": "tool", "tool_call_id": "a", "content": "Done"}
    return {"messages": [*chat("Go")["messages"], *turns, result]}


BODIES: dict[str, Callable[[], Body]] = {
    "CSV": lambda: chat(repeated(CSV)),
    "CSV, truncated": lambda: chat(repeated(CSV)) | TRUNCATED,
    "one word, truncated": lambda: chat(repeated("x")) | TRUNCATED,
    "Chinese, truncated": lambda: chat(repeated("天地玄黄宇宙洪荒")) | TRUNCATED,
    "spaces and CSV, truncated": lambda: {
        "prompt": repeated(CSV, SIZE - 1_000_000) + " " * 1_000_000,
        **TRUNCATED,
    },
    "control tokens, truncated": lambda: (
        chat(repeated("<|im_end|>")) | TRUNCATED | {"truncation_side": "right"}
    ),
    "a call's arguments": lambda: _after_call(f'{{"a": [{repeated("1,")}1]}}'),
    "1,000 prompts": lambda: {"prompt": [repeated(CSV, SIZE // 1000)] * 1000},
    # The largest that are rendered or tokenised before they are refused.
    "4 MB of CSV and an emoji": lambda: chat(repeated(CSV, 4_000_000) + "😀"),
    "15 MB of emoji": lambda: chat(repeated("😀")),
    "120,000 values in a call": lambda: _after_call(f'{{"a": [{"1," * 120_000}1]}}'),
}


def path_of(body: Body) -> str:
    return "/v1/completions" if "prompt" in body else "/v1/chat/completions"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_model("tiny", locate(options.tokenizer), folder / "model")
        config = json.loads((model / "config.json").read_text())
        (model / "config.json").write_text(
            json.dumps(config | {"max_position_embeddings": CONTEXT})
        )
        arguments = ["serve", model, "--served-model-name", "m", "--load-format", "dummy"]
        arguments += ["--device", "cpu", "--port", 0, "--data-dir", folder]
        arguments += ["--context-length", CONTEXT, "--kv-cache-tokens", CONTEXT]
        with Role(arguments, folder / "serve.log") as server:
            _send(server, chat("Hello"))
            print(f"{'':28}{'time ms':>8}{'peak MB':>9}{'kept MB':>9}  result")
            for kind, make in BODIES.items():
                before = _resident_megabytes(server)
                seconds, result = _send(server, make())
                peak, kept = peak_megabytes(server) - before, _resident_megabytes(server) - before
                print(f"{kind:28}{1000 * seconds:8.0f}{peak:9.0f}{kept:9.0f}  {result}")


def _resident_megabytes(server: Role) -> float:
    reset_peak(server)
    return peak_megabytes(server)


def _send(server: Role, body: Body) -> tuple[float, str]:
    data = json.dumps(body | {"model": "m", "max_tokens": 1}, ensure_ascii=False).encode()
    url, start = server.url + path_of(body), time.perf_counter()
    answer = httpx2.post(url, content=data, timeout=600).json()
    return time.perf_counter() - start, answer["error"]["code"] if "error" in answer else "answered"


if __name__ == "__main__":
    main()
