"""A job's constraint and tools as one grammar, in llguidance's dialect of Lark."""

import re
from collections.abc import Iterator, Mapping

from llguidance import regex_to_lark

from radixq_shared.jobs import Choices, Constraint, JsonSchema, Regex, ToolUse
from radixq_worker.engine.protocol import Grammar
from radixq_worker.text import harmony
from radixq_worker.text.calls.base import CallFormat
from radixq_worker.text.calls.registry import HARMONY
from radixq_worker.text.lark_rules import Rules, json_rule, literal
from radixq_worker.text.reply_format import ReplyFormat
from radixq_worker.text.schemas.preparation import enforceable_schema
from radixq_worker.text.schemas.reading import unenforceable
from radixq_worker.text.thoughts import Thinking


def grammar_for(
    constraint: Constraint | None,
    tools: ToolUse | None,
    reply: ReplyFormat,
    reserved: Mapping[str, int],
    drops_space: bool = False,
) -> Grammar | None:
    """`None` if nothing is enforced. `reserved` has the tokens that a grammar must name by id.

    `drops_space` says that decoding drops a leading space, as SentencePiece does.
    """
    if constraint is None and not (tools and tools.is_enforced):
        return None
    rules = Rules(reserved, reply.only_tokens)
    answers: list[str] = []  # but for one that follows the constraint
    if tools and reply.calls and reply.calls is not HARMONY:
        answers = list(_with_tools(rules, tools, reply.calls, allows_text=constraint is None))
    elif constraint is None and tools and not tools.required:
        answers = ["TEXT"]

    def answer(drops_space: bool) -> str:
        if constraint is None or (tools and tools.required):
            return rules.add(" | ".join(answers))
        content = _with_optional_space(rules, constraint) if drops_space else _content(constraint)
        return rules.add(" | ".join([rules.add(content), *answers]))

    thoughts = reply.thoughts
    if reply.is_harmony:
        calls = tools if reply.calls is HARMONY else None
        final = None if calls and calls.required else answer(False)
        start = _messages(rules, reply.thinking, final, calls, allows_text=constraint is None)
    elif reply.thinking is Thinking.NEVER:
        start = answer(drops_space)
    else:
        gap = _gap(rules, thoughts.gap) if thoughts.gap else ""
        start = f"{rules.text_through(thoughts.closing)} {gap} {answer(False)}"
        if reply.thinking is Thinking.OPTIONAL:
            start = f"{rules.words(thoughts.opening)} {start} | {answer(drops_space)}"
    return Grammar(rules.lark(start), constraint.param if constraint else "tools")


def _gap(rules: Rules, longest: str) -> str:
    """Qwen3 leaves a blank line after a thought, and SmolLM3 may only start a new line.

    As one lexeme, the gap takes all that it can, and so does the parser.
    """
    starts = (longest[:end] for end in range(1, len(longest) + 1))
    return rules.lexeme(" | ".join(map(literal, starts)))


def _messages(
    rules: Rules, thinking: Thinking, final: str | None, tools: ToolUse | None, allows_text: bool
) -> str:
    """A harmony reply: any reasoning, and then a call or the `final` answer."""
    to_next_header = f"{rules.text_through(harmony.END)} {rules.words(harmony.NEXT[1:])}"
    options = []
    if tools:
        call = HARMONY.grammar(rules, tools)[harmony.START]
        if thinking is Thinking.NEVER:  # the prompt has begun the final message
            call = f"{rules.words(harmony.NEXT)} {call}"
        elif allows_text and not tools.required:
            call = f"({rules.words(harmony.PREAMBLE)} {to_next_header})? {call}"
        options.append(call)
    if final:
        header = "" if thinking is Thinking.NEVER else rules.words(harmony.FINAL)
        options.append(f"{header} {final}")
    analysis = {
        Thinking.NEVER: "",
        Thinking.OPTIONAL: f"({rules.words(harmony.ANALYSIS)} {to_next_header})?",
    }.get(thinking, to_next_header)
    return f"{analysis} ({' | '.join(options)})"


def _content(constraint: Constraint) -> str:
    match constraint:
        case JsonSchema():
            schema = enforceable_schema(constraint.schema, constraint.param, constraint.strict)
            return json_rule(schema, constraint.strict)
        case Choices():
            return " | ".join(map(literal, constraint.options))
        case Regex():
            if re.sub(r"(?s)\\.", "", constraint.pattern).endswith("\\"):
                raise unenforceable(constraint.param, "it ends in a lone backslash")
            pattern = regex_to_lark(constraint.pattern, "d")  # so that \d is only 0 to 9
            return f"/{pattern}/" if pattern else '""'


def _with_optional_space(rules: Rules, constraint: Constraint) -> str:
    """Allow a leading space, which decoding drops. It is required if the content begins with one.

    A SentencePiece model begins nearly every word with a space, so forbidding it would bias the
    answer.
    """
    if isinstance(constraint, JsonSchema):
        return f'" "? {rules.add(_content(constraint))}'
    text = rules.lexeme(_content(constraint))
    return rules.lexeme(f'" " {text} | ({text} & ~/ (?s:.*)/)')


def _with_tools(
    rules: Rules, tools: ToolUse, call_format: CallFormat, allows_text: bool
) -> Iterator[str]:
    """A rule for each kind of answer that the tools allow."""
    calls = call_format.grammar(rules, tools)
    if call_format.bare:
        yield calls[""]
    if tools.required or not allows_text or call_format.bare:
        yield f"{rules.words([call_format.openers[0]])} {calls[call_format.openers[0]]}"
    if tools.required or not allows_text:
        return
    if call_format.bare:
        # Text that the parser cannot take for a call. Python counts more as white space than Rust.
        yield r"/[\s\x1c-\x1f]*([^\s\x1c-\x1f{<](?s:.*))?/"
    else:
        yield from (
            f"{rules.text_through(opener)} {calls[opener]}" for opener in call_format.openers
        )
        yield "TEXT"
