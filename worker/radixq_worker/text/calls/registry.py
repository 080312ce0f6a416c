"""Finds the tool call format that a chat template uses."""

from radixq_worker.text.calls.base import CallFormat
from radixq_worker.text.calls.json_objects import Hermes, Llama3, MistralList
from radixq_worker.text.calls.mistral_args import MistralArgs
from radixq_worker.text.calls.qwen_xml import QwenXml

HERMES = Hermes()  # also the format that we ask for if the template has none of these
LLAMA3 = Llama3()
MISTRAL_ARGS = MistralArgs()
MISTRAL_LIST = MistralList()
QWEN_XML = QwenXml()

# Where two formats share an opener, the one with further markers comes first.
_FORMATS = (MISTRAL_ARGS, MISTRAL_LIST, QWEN_XML, HERMES, LLAMA3)


def call_format_of(template: str) -> CallFormat | None:
    return next((each for each in _FORMATS if each.is_used_by(template)), None)
