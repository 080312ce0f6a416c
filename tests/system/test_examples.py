import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.chats import PICTURES, Chat, picture
from tests.support.deployments import ENVIRONMENT

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


def run(server, name, *arguments):
    settings = {"RADIXQ_URL": server.url, "RADIXQ_API_KEY": server.key}
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    return subprocess.check_output(command, env=ENVIRONMENT | settings, timeout=120).decode()


def answer(server, parts, max_tokens):
    chat = server.chat(Chat([parts]).for_openai(), max_tokens=max_tokens, ignore_eos=False)
    return chat.choices[0].message.content


def test_asking_about_a_photo(guarded):
    printed = run(guarded, "ask_about_a_photo", PICTURES / "stop.png", "What?")
    assert printed == answer(guarded, [picture("stop"), "What?"], 60) + "\n"


def test_submitting_and_polling(guarded):
    assert run(guarded, "submit_and_poll", "Why?") == answer(guarded, ["Why?"], 60) + "\n"


def test_captioning_a_folder(guarded):
    assert list(map(json.loads, run(guarded, "caption_a_folder", PICTURES).splitlines())) == [
        {
            "image": p.name,
            "caption": answer(guarded, [p.read_bytes(), "Write a short caption."], 30),
        }
        for p in sorted(PICTURES.glob("*.png"))
    ]
