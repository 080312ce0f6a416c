"""SmolVLM-256M-Instruct's answers about the test pictures, as transformers gives them."""

import json

from tests.support.chats import PICTURES, Chat, picture

KNOWN = json.loads((PICTURES / "answers.json").read_text())


def check_known_answer(server, case):
    chat = Chat([[*map(picture, case["images"]), case["question"]]], case["detail"])
    answer = server.chat(chat.for_openai(), max_tokens=20, ignore_eos=False)
    # Some of the known answers leave out the full stop that follows them.
    assert answer.choices[0].message.content in (case["answer"], case["answer"] + ".")
    assert answer.usage.prompt_tokens == case["prompt_tokens"]
    return answer
