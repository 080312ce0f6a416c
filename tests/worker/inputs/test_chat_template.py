"""What a chat template is given, and what happens when it fails."""

import pytest

from radixq_shared.errors import CommandError, RequestError
from radixq_shared.jobs import ChatPrompt, ImageRef, Message, ToolCall
from radixq_worker.inputs.chat.template import ChatTemplate
from radixq_worker.models.vision.interface import Markup
from tests.support.tiny_models import byte_tokenizer


def template(source, markup=None):
    return ChatTemplate(source, byte_tokenizer(None), lambda text: text.replace("<", "«"), markup)


def test_a_text_template_gets_parts_joined_and_images_placed():
    message = Message("user", ["a", "<b", ImageRef("0"), "c"])
    assert (
        template("{{ messages[0].content }}", Markup()).render(ChatPrompt([message])).text
        == "a\n«b<image>c"
    )


def test_everything_that_reaches_a_template_is_quoted():
    call = ToolCall("<1", "<f", '{"x": "\\u003c"}')
    message = Message("assistant", ["<"], name="<", tool_calls=[call], tool_call_id="<")
    rendered = template("{{ messages }}{{ tools }}{# <tool_call> #}").render(ChatPrompt([message]))
    assert (rendered.text.count("«"), rendered.text.count("<")) == (6, 0)


def test_templates_that_fail():
    with pytest.raises(CommandError, match="invalid"):
        template("{{ unclosed")
    with pytest.raises(RequestError, match="Roles must alternate"):
        template("{{ raise_exception('Roles must alternate') }}").render(
            ChatPrompt([Message("user", ["a"])])
        )
