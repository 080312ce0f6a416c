"""For each task that a model may have: a row's request, its result, and the result's cells."""

import base64
import json
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

from radixq.api_client import ApiClient, Gone
from radixq.bulk.attachments import Attachments
from radixq.bulk.flag_values import json_flag
from radixq.bulk.options import TableOptions
from radixq.bulk.prompt import Template
from radixq.bulk.schema import Schema
from radixq.bulk.work import CHAT, COMPLETED, FAILED, Result, Row
from radixq.bulk.writers.output import Column, Vector
from radixq_shared.errors import CommandError
from radixq_shared.terminal import printable

Json = dict[str, Any]

ANSWER, ERROR = Column("answer", str), Column("error", str)
_SET_HERE = ("model", "messages", "input", "response_format", "encoding_format", "n", "stream")


class ModelTask(Protocol):
    endpoint: str
    settings: Json  # the fields that every request has
    columns: Sequence[Column]

    def question(self, row: Row) -> Json:
        """The request's other fields."""

    def result(self, body: Json) -> Result: ...

    def cells(self, result: Result) -> list[Any]: ...


class Generate:
    endpoint = CHAT

    def __init__(
        self,
        settings: Json,
        prompt: Template,
        system: Template,
        attachments: Attachments,
        schema: Schema | None,
    ) -> None:
        self._prompt = prompt
        self._system = system
        self._attachments = attachments
        self._format = {"response_format": schema.response_format} if schema else {}
        self._fields = schema.columns if schema else []
        self.settings = settings
        self.columns: Sequence[Column] = [ANSWER, ERROR, *self._fields]

    def question(self, row: Row) -> Json:
        text, parts = self._prompt.fill(row.cells), self._attachments.parts(row)
        content = [*parts, {"type": "text", "text": text}] if parts else text
        messages = [{"role": "user", "content": content}]
        if system := self._system.fill(row.cells):
            messages.insert(0, {"role": "system", "content": system})
        return {"messages": messages, **self._format}

    def result(self, body: Json) -> Result:
        choice = body["choices"][0]
        answer = (choice["message"]["content"] or "").strip()
        if choice["finish_reason"] == "length" and (self._format or not answer):
            problem = (
                "The answer was cut off. Raise --max-tokens, "
                "or bound the schema's strings and lists."
                if self._format
                else "The model reached --max-tokens before it began to answer."
            )
            return Result(FAILED, answer.encode(), problem)
        if self._format:
            try:
                msgspec.json.decode(answer)
            except (ValueError, RecursionError):
                return Result(FAILED, answer.encode(), "The answer is not valid JSON.")
        return Result(COMPLETED, answer.encode())

    def cells(self, result: Result) -> list[Any]:
        answer = None if result.answer is None else result.answer.decode()
        parsed = json.loads(answer) if self._fields and answer and not result.error else None
        fields = parsed if isinstance(parsed, dict) else {}
        return [answer, result.error, *(fields.get(field.name) for field in self._fields)]


class Embed:
    endpoint = "/v1/embeddings"
    columns: Sequence[Column] = (Column("embedding", Vector), ERROR)

    def __init__(self, settings: Json, prompt: Template, attachments: Attachments) -> None:
        self._prompt = prompt
        self._attachments = attachments
        self.settings = settings

    def question(self, row: Row) -> Json:
        text = self._prompt.fill(row.cells) + self._attachments.text(row)
        return {"input": text, "encoding_format": "base64"}

    def result(self, body: Json) -> Result:
        return Result(COMPLETED, base64.b64decode(body["data"][0]["embedding"]))

    def cells(self, result: Result) -> list[Any]:
        if result.answer is None:
            return [None, result.error]
        return [Vector(struct.unpack(f"<{len(result.answer) // 4}f", result.answer)), None]


class Classify:
    endpoint = "/v1/classify"
    columns: Sequence[Column] = (ANSWER, ERROR, Column("probs", None))

    def __init__(self, settings: Json, prompt: Template, attachments: Attachments) -> None:
        self._prompt = prompt
        self._attachments = attachments
        self.settings = settings

    def question(self, row: Row) -> Json:
        return {"input": self._prompt.fill(row.cells) + self._attachments.text(row)}

    def result(self, body: Json) -> Result:
        return Result(COMPLETED, msgspec.json.encode(body["data"][0]))

    def cells(self, result: Result) -> list[Any]:
        found = json.loads(result.answer or "{}")
        return [found.get("label"), result.error, found.get("probs")]


def choose_task(
    api: ApiClient,
    options: TableOptions,
    prompt: Template,
    system: Template,
    attachments: Attachments,
    schema: Schema | None,
) -> ModelTask:
    settings = json_flag("extra-body", options.extra_body) if options.extra_body else {}
    if taken := next((name for name in _SET_HERE if name in settings), None):
        raise CommandError(f"--extra-body cannot set `{taken}`.")
    model = _find_model(api, options.model)
    given = {"max_tokens": options.max_tokens, "temperature": options.temperature}
    settings |= {name: value for name, value in given.items() if value is not None}
    settings["model"] = model["id"]
    if model["task"] == "generate":
        if not (options.prompt or options.prompt_file):
            raise CommandError("Give --prompt, to say what to ask about each row or file.")
        return Generate(settings, prompt, system, attachments, schema)
    only_for_chat = ("system", "system_file", "schema", "image_column", "detail", *given)
    options.refuse(*only_for_chat, because=f"the model's task is `{model['task']}`")
    return (Embed if model["task"] == "embed" else Classify)(settings, prompt, attachments)


def _find_model(api: ApiClient, name: str | None) -> Json:
    listed: list[Json] = api.call("GET", "/models")["data"]
    models = [model for model in listed if model.get("root", model["id"]) == model["id"]]
    found = [model for model in listed if model["id"] == name] if name else models
    if len(found) == 1:
        return found[0]
    if name:
        with suppress(Gone):  # a redirected name works, but is not listed
            redirected: Json = api.call("GET", f"/models/{quote(name)}")
            return redirected
    if not models:
        raise CommandError("The server has no model with a worker.")
    problem = f"The server has no worker for `{name}`" if name else "The server has several models"
    names = ", ".join(model["id"] for model in models)
    raise CommandError(printable(f"{problem}. Give --model one of these: {names}."))
