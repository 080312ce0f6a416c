"""A gateway's network flags, as people type them."""

import pytest
import typer
from typer.testing import CliRunner

from radixq.flags import with_flags
from radixq_shared.errors import CommandError
from radixq_shared.settings import GatewaySettings

BOTH = ["http://localhost:5173", "https://a.test"]


def parse(*arguments, **environment):
    app, parsed = typer.Typer(), []

    @app.command()
    @with_flags
    def command(settings: GatewaySettings):
        parsed.append(settings)

    CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
    return parsed[0]


@pytest.mark.parametrize(
    ("typed", "origins"),
    [
        ('["http://localhost:5173", "https://a.test"]', BOTH),
        ("[http://localhost:5173,https://a.test]", BOTH),  # the shell took the quotes
        ("HTTP://LocalHost:5173/, https://a.test:443", BOTH),
        ('["*"]', ["*"]),
        ("[]", []),
        ('["http://[::1]:3000", "app://obsidian.md"]', ["http://[::1]:3000", "app://obsidian.md"]),
        ("https://bücher.test", ["https://xn--bcher-kva.test"]),
    ],
)
def test_origins(typed, origins):
    assert parse("--allowed-origins", typed).allowed_origins == origins
    assert parse(RADIXQ_ALLOWED_ORIGINS=typed).allowed_origins == origins


def test_origins_can_be_repeated_or_left_out():
    assert parse(*(f"--allowed-origins={each}" for each in BOTH)).allowed_origins == BOTH
    assert parse().allowed_origins == []


def test_root_paths():
    for typed, path in (("/llm", "/llm"), ("llm/", "/llm"), ("/a//b/", "/a/b"), ("/", "")):
        assert parse("--root-path", typed).root_path == path


@pytest.mark.parametrize(
    ("flag", "value", "advice"),
    [
        ("--allowed-origins", "localhost:5173", "Give a scheme"),
        ("--allowed-origins", "https://*.a.test", "a whole host name"),
        ("--allowed-origins", "null", "not an origin"),
        ("--allowed-origins", "https://a.test/chat", "Give https://a.test,"),
        ("--root-path", "https://a.test/llm", "only a path"),
        ("--root-path", "/a/../b", "only a path"),
        ("--api-key", "", "one or more"),
        ("--api-key", "two words", "no space"),
    ],
)
def test_a_bad_value_is_explained(flag, value, advice):
    with pytest.raises(CommandError, match=f"^{flag}: .*{advice}") as refusal:
        parse(flag, value)
    assert "two words" not in str(refusal.value)
