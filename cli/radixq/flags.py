"""Flags and environment variables, made from the settings' own definitions."""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from radixq.spellings import OTHER_FLAGS
from radixq_shared.errors import CommandError
from radixq_shared.settings import Settings

Model = Annotated[
    str,
    typer.Argument(
        help="A Hugging Face name or a folder. It may follow --model or --model-path.",
        envvar="RADIXQ_MODEL",
    ),
]


def ignore_service_links() -> None:
    """Kubernetes sets NAME_PORT=tcp://ADDRESS for each Service. With Services named radixq and
    radixq-metrics, those look like our settings."""
    for name, value in list(os.environ.items()):
        if re.fullmatch(r"RADIXQ_(\w+_)?PORT", name) and re.match("(tcp|udp|sctp)://", value):
            del os.environ[name]


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is a `Settings` class by one flag for each of its fields.

    A dataclass is replaced too. Its fields are written as Typer's parameters, and so get no
    environment variable unless they name one.
    """
    parameters = _parameters(command)
    groups = {
        p.name: p.annotation
        for p in parameters
        if inspect.isclass(p.annotation) and issubclass(p.annotation, Settings)
    }
    bundles: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }

    # A field that two groups have is one flag, and sets both.
    flags = {name: _flag(group, name) for group in groups.values() for name in group.model_fields}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        given = {field: values.pop(field) for field in flags}
        for name, group in groups.items():
            values[name] = _build(group, {field: given[field] for field in group.model_fields})
        for name, bundle in bundles.items():
            values[name] = bundle(**{p.name: values.pop(p.name) for p in _parameters(bundle)})
        command(**values)

    plain = [
        each.replace(kind=each.KEYWORD_ONLY)
        for p in parameters
        if p.name not in groups
        for each in (_parameters(p.annotation) if p.name in bundles else [p])
    ]
    everything = [*plain, *flags.values()]
    run.__signature__ = inspect.Signature(everything)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in everything}
    return run


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _flag(group: type[Settings], name: str) -> inspect.Parameter:
    field = group.model_fields[name]
    option = typer.Option(
        _spelling(name),
        *OTHER_FLAGS.get(name, ()),
        help=field.description,
        envvar=f"RADIXQ_{name.upper()}",
        case_sensitive=False,
        rich_help_panel=group.model_config.get("title"),
    )
    annotation = Annotated[field.annotation, option]  # type: ignore[name-defined]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=field.default, annotation=annotation)


def _build(group: type[Settings], values: dict[str, Any]) -> Settings:
    try:
        return group(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise CommandError(f"{_spelling(str(problem['loc'][0]))}: {message}.") from error


def _spelling(name: str) -> str:
    return "--" + name.replace("_", "-")
