"""What the prompt, the grammar and the parser need to know about a tool call format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from radixq_shared.jobs import Tool, ToolUse
from radixq_worker.text.lark_rules import Rules
from radixq_worker.text.reply_reader import ParseStep, ReplyReader


class CallFormat(ABC):
    openers: tuple[str, ...]  # what a call can begin with, the usual one first
    markers: tuple[str, ...]  # the strings that `read` must see, even if they are control tokens
    bare = False  # the opener may be left out at the start of a reply
    short_ids = False  # the templates want ids of nine letters and digits
    hides_text = False  # the templates drop a turn's text, which the model writes before the opener

    @abstractmethod
    def is_used_by(self, template: str) -> bool:
        """Whether a chat template with this source writes calls in this format."""

    @abstractmethod
    def read(self, reader: ReplyReader, tools: Mapping[str, Tool]) -> ParseStep[None]:
        """Take one or more calls with their opener, or take nothing if no call comes next."""

    @abstractmethod
    def grammar(self, rules: Rules, tools: ToolUse) -> dict[str, str]:
        """The rule for the calls that follow each opener. A bare format has one for "" too."""
