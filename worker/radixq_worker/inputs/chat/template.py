"""A conversation as the text that the model was trained on."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from radixq_shared.errors import CommandError, RequestError, first_line
from radixq_shared.jobs import ChatPrompt, ImageRef, Message, Tool, ToolCall
from radixq_worker.inputs.chat import tool_prompt
from radixq_worker.inputs.chat.adaptations import Adaptation, adapt, adaptations, needed_steps
from radixq_worker.inputs.chat.conversation import Conversation, without_needless_names
from radixq_worker.inputs.chat.effort import EffortVariables
from radixq_worker.inputs.chat.endings import Ending, ending_of
from radixq_worker.inputs.chat.splicing import render_spliced
from radixq_worker.inputs.chat.tekken_template import tekken_template
from radixq_worker.inputs.chat.template_input import TemplateInput
from radixq_worker.inputs.chat.tracing import LostPart, Trace, switches_of
from radixq_worker.inputs.chat.written_tools import with_calls_written, with_tools_written
from radixq_worker.models.loading.hub import read_json
from radixq_worker.models.vision.interface import Markup
from radixq_worker.text.calls.base import CallFormat, WrittenFormat
from radixq_worker.text.calls.registry import HERMES, call_format_of
from radixq_worker.text.reply_format import ReplyFormat
from radixq_worker.text.thoughts import THINK_TAGS, Thinking, ThoughtFormat, thought_format_of

NAMED_TEMPLATES = {path.stem: path for path in Path(__file__).parent.glob("templates/*.jinja")}


def find_template(option: str | None, folder: Path, tokenizer: Any) -> str | None:
    """The operator's template, or else the processor's, the tokenizer's or Mistral's."""
    if option is None:
        own = read_json(folder / "chat_template.json").get("chat_template")
        return own or _tokenizers_template(tokenizer) or tekken_template(folder)
    if "{{" in option:
        return option
    try:
        return NAMED_TEMPLATES.get(option, Path(option)).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        kinds = ", nor ".join(["Jinja", "a file", *NAMED_TEMPLATES])
        raise CommandError(f"--chat-template is neither {kinds}: {error}") from error


def stored_template(folder: Path) -> str | None:
    """The processor's or the tokenizer's, from a folder that may have no vocabulary."""
    if own := read_json(folder / "chat_template.json").get("chat_template"):
        return str(own)
    files = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    if (default := folder / "chat_template.jinja").exists():
        files["default"] = default
    if files:
        return _joined({name: path.read_text(encoding="utf-8") for name, path in files.items()})
    match read_json(folder / "tokenizer_config.json").get("chat_template"):
        case str(source):
            return source
        case [*named]:
            return _joined({each["name"]: each["template"] for each in named})
    return None


def _tokenizers_template(tokenizer: Any) -> str | None:
    if isinstance(named := tokenizer.chat_template, dict) and "default" in named:
        return _joined(named)
    return tokenizer.get_chat_template() if named else None


def _joined(named: dict[str, str]) -> str | None:
    match named:
        case {"default": str(plain), "tool_use": str(with_tools)}:  # as Hermes has them
            # Jinja drops one new line at the end of a template, and one after a tag.
            first, second = (source.removesuffix("\n") for source in (with_tools, plain))
            return f"{{% if tools %}}\n{first}{{% else %}}\n{second}{{% endif %}}"
    return named.get("default")


@dataclass(frozen=True)
class Rendering:
    text: str  # the user's control tokens are quoted, and each image is one marker
    images: list[ImageRef]  # in the order of their markers
    calls: CallFormat  # the format in which the text asks for calls
    thinking: Thinking
    continues_text: bool  # the model goes on with the last message's text


class ChatTemplate:
    def __init__(
        self, source: str, tokenizer: Any, quote: Callable[[str], str], markup: Markup | None
    ) -> None:
        self._source = source
        self._tokenizer = tokenizer
        self._marker = markup.marker if markup else ""
        self._thoughts = thought_format_of(source)
        try:
            self._input = TemplateInput(quote, markup, self._roles_with_parts(), self._thoughts)
        except jinja2.TemplateSyntaxError as error:
            raise CommandError(f"The chat template is invalid: {first_line(error)}") from error
        self._lists_tools = self._places_tools()
        self._own_calls = self._call_format()
        self._shows_ids = self._shows_results_id()
        system_goes_last = self._puts_system_last()
        self._adaptations = adaptations(system_goes_last, keeps_calls=False)
        self._gentle_adaptations = adaptations(system_goes_last, keeps_calls=True)
        self._switches = switches_of(source)
        self._shows_names = self._shows_assistants_name()
        greeting = self._input.messages(Conversation([Message("user", ["Hello"])], []))
        self._efforts = EffortVariables(source, partial(self._probe, greeting))
        # Names that transformers takes as its own options, or passes to the template itself.
        self._reserved_names = {
            *inspect.signature(tokenizer.apply_chat_template).parameters,
            *tokenizer.special_tokens_map,
            *("self", "messages", "conversations", "raise_exception", "strftime_now"),
        }

    @property
    def formats(self) -> tuple[CallFormat | None, ThoughtFormat | None]:
        """The model's own, for calls and for reasoning."""
        return self._own_calls, self._thoughts

    def render(self, prompt: ChatPrompt) -> Rendering:
        """Render every part of the conversation, with as few adaptations as the template needs."""
        variables = json.loads(prompt.template_variables)
        if reserved := sorted(self._reserved_names & variables.keys()):
            message = f"`template_variables` may not set {reserved[0]!r}."
            raise RequestError(message, code="invalid_value", param="template_variables")
        effort = self._efforts.effort(prompt.reasoning_effort, variables)
        messages = prompt.messages if self._shows_names else without_needless_names(prompt.messages)
        ending, messages = ending_of(
            prompt.ending, messages, self._thoughts, self._input.quote_all, effort == "none"
        )
        given = Conversation(messages, prompt.tools.tools if prompt.tools else [])
        try:
            variables = self._efforts.variables(effort) | self._input.quote_all(variables)
            return self._render_whole(given, ending, variables)
        except LostPart as lost:
            message = f"The model's chat template would leave out {lost}."
            raise RequestError(message, code="invalid_value", param="prompts") from lost
        except Exception as error:  # a template is a program, and can fail like any other
            message = f"The model's chat template refuses these messages: {first_line(error)}"
            raise RequestError(message, code="invalid_value", param="prompts") from error

    def generation_prompt(self) -> str:
        """What the template puts after the last message, to open the model's turn."""
        greeting = self._input.messages(Conversation([Message("user", ["Hello"])], []))
        opened, closed = self._probe(greeting), self._probe(greeting, add_generation_prompt=False)
        if opened == closed or not opened.startswith(closed):  # then include the message's ending
            return opened.rpartition("Hello")[2]
        return opened.removeprefix(closed)

    def reply_format(
        self, prompt: ChatPrompt, rendering: Rendering, is_constrained: bool
    ) -> ReplyFormat:
        thinking, thoughts = rendering.thinking, self._thoughts or THINK_TAGS
        if prompt.tools is None:
            return ReplyFormat(thinking, thoughts=thoughts)
        # Inside a constrained answer, what looks like a call is only data.
        after_text = not rendering.calls.bare and not is_constrained
        tools = {tool.name: tool for tool in prompt.tools.callable}
        has_grammar = is_constrained or prompt.tools.is_enforced
        return ReplyFormat(thinking, rendering.calls, tools, after_text, has_grammar, thoughts)

    def _render_whole(
        self, given: Conversation, ending: Ending, variables: dict[str, Any]
    ) -> Rendering:
        trace = Trace(given, self._switches, self._marker)
        plain = self._with_tools_placed(ending.marked(given))
        marked = self._with_tools_placed(ending.marked(trace.conversation))
        variables = variables | {"add_generation_prompt": ending.adds_generation_prompt}

        def check(steps: Sequence[Adaptation]) -> None:
            trace.check(ending.finished(self._render(adapt(marked, steps), variables)))

        def are_enough(steps: Sequence[Adaptation]) -> bool:
            try:
                check(steps)
            except Exception:
                return False
            return True

        is_whole = are_enough([])
        steps: list[Adaptation] = []
        if not is_whole:
            # Some templates lose a result once its call is rewritten, so that each such step
            # would make another one seem necessary.
            has_calls = any(message.tool_calls for message in plain.messages)
            keeps_calls = has_calls and are_enough(self._gentle_adaptations)
            candidates = self._gentle_adaptations if keeps_calls else self._adaptations
            steps = needed_steps(plain, candidates, are_enough)
        adapted = adapt(plain, steps)
        text = ending.finished(self._render(adapted, variables))
        if not is_whole:
            check(steps)
        own_calls = None if adapted.has_tools_in_text else self._own_calls
        calls, thinking = own_calls or HERMES, ending.thinking(text)
        return Rendering(text, adapted.images, calls, thinking, ending.continues_text)

    def _with_tools_placed(self, conversation: Conversation) -> Conversation:
        if not self._own_calls:
            return tool_prompt.tools_as_text(conversation)
        messages = conversation.messages
        if self._own_calls.one_call_each:
            messages = tool_prompt.each_call_before_its_result(messages)
        elif self._own_calls.ordered_results or not self._shows_ids:
            messages = tool_prompt.results_in_call_order(messages)
        if self._own_calls.short_ids:
            messages = list(map(tool_prompt.with_short_ids, messages))
        return dataclasses.replace(conversation, messages=messages)

    def _render(self, conversation: Conversation, variables: dict[str, Any]) -> str:
        render, calls = partial(self._render_directly, variables=variables), self._own_calls
        if calls and calls.hides_text:
            return render_spliced(conversation, render, self._input.quote_all, calls)
        return render(conversation)

    def _render_directly(self, conversation: Conversation, variables: dict[str, Any]) -> str:
        messages, tools = self._input.messages(conversation), self._input.tools(conversation)
        if isinstance(calls := self._own_calls, WrittenFormat):
            messages = [with_calls_written(each, calls, self._input.hide_tags) for each in messages]
            if tools and not self._lists_tools:
                messages = with_tools_written(messages, tools, calls)
        return self._input.reveal_tags(self._apply(messages, tools=tools, **variables))

    def _apply(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        options = {"chat_template": self._source, "tokenize": False, "add_generation_prompt": True}
        return str(self._tokenizer.apply_chat_template(messages, **options | variables))

    def _probe(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        """Render a test conversation. Returns an empty text if the template refuses it."""
        try:
            return self._apply(messages, **variables)
        except jinja2.TemplateSyntaxError:
            raise
        except (jinja2.TemplateError, TypeError):
            return ""

    def _call_format(self) -> CallFormat | None:
        calls = call_format_of(self._source)
        if isinstance(calls, WrittenFormat):
            # A distilled model has its teacher's template, but never saw the teacher's markers.
            return calls if calls.openers[0] in self._tokenizer.get_added_vocab() else None
        return calls if self._lists_tools else None

    def _roles_with_parts(self) -> set[str]:
        if not self._takes_parts():
            return set()
        content = [{"type": "text", "text": "Hello"}]
        text = self._probe([{"role": role, "content": content} for role in ("system", "user")])
        # Gemma 4's template would print a system message's list as Python does.
        return {"user", "assistant", "tool"} | (set() if str(content) in text else {"system"})

    def _takes_parts(self) -> bool:
        """Whether the template places images from a list of parts, or reads nothing but lists."""

        def shows(wanted: str, content: object) -> bool:
            return wanted in self._probe([{"role": "user", "content": content}])

        text = "a_text_to_look_for"
        if not shows(text, text) and shows(text, [{"type": "text", "text": text}]):
            return True
        return bool(self._marker) and shows(self._marker, [{"type": "image"}])

    def _places_tools(self) -> bool:
        tool = Tool("a_tool_to_look_for", "", '{"type": "object", "properties": {}}')
        conversation = Conversation([Message("user", ["Hello"])], [tool])
        messages, tools = self._input.messages(conversation), self._input.tools(conversation)
        return tool.name in self._probe(messages, tools=tools)

    def _shows_results_id(self) -> bool:
        call = ToolCall("anIdToSee", "f", "{}")
        turns = [Message("user", ["Hello"]), Message("assistant", [], tool_calls=[call])]
        turns.append(Message("tool", ["Done"], tool_call_id=call.id))
        return call.id in self._probe(self._input.messages(Conversation(turns, [])))

    def _shows_assistants_name(self) -> bool:
        name = "a_name_to_look_for"
        turns = [Message("user", ["Hello"]), Message("assistant", ["Hi"], name)]
        turns.append(Message("user", ["Go on"]))
        return name in self._probe(self._input.messages(Conversation(turns, [])))

    def _puts_system_last(self) -> bool:
        turns = [Message("system", ["the_system_prompt"]), Message("user", ["Hello"])]
        turns += [Message("assistant", ["an_answer"]), Message("user", ["Go on"])]
        text = self._probe(self._input.messages(Conversation(turns, [])))
        return "the_system_prompt" in text.partition("an_answer")[2]
