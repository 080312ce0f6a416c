"""No row is paid for twice, and no row gets another question's answer."""

from itertools import count
from pathlib import Path

import httpx2
import pytest

from radixq.api_client import ApiClient, Unavailable
from radixq.bulk.journal import Journal
from radixq.bulk.writers.delimited import DelimitedWriter
from tests.support.echo_server import echo_server
from tests.support.servers import eventually
from tests.support.tables import column, write, write_texts

ASK = ("in.csv", "out.csv", "--prompt", "{text}")


def after_call(monkeypatch, action):
    """Run `action` once the gateway has answered each call, and before the command sees that."""
    call = ApiClient.call

    def watched(api, method, path, **options):
        answer = call(api, method, path, **options)
        action(method, path)
        return answer

    monkeypatch.setattr(ApiClient, "call", watched)


def interrupt_a_waiting_run(echo, *arguments):
    def interrupt(method, path):
        if path.startswith("/batches/"):
            raise KeyboardInterrupt

    echo.is_paused = True
    with pytest.MonkeyPatch.context() as patch:
        after_call(patch, interrupt)
        assert "Interrupted" in echo.batch(*arguments).said


def test_a_trial_is_not_paid_for_again(echo):
    write_texts("a", "b", "a", "c")
    assert not echo.batch(*ASK, "--limit", 2).failed
    assert column("answer") == ["a", "b"]
    assert "2 of 4 rows have results" in echo.batch(*ASK).said
    assert not echo.batch(*ASK).failed
    assert column("answer") == ["a", "b", "a", "c"]
    assert sorted(echo.prompts) == ["a", "a", "b", "c"]  # equal rows are separate samples


def test_only_what_has_changed_runs_again(echo):
    def paid_for(*flags):
        echo.requests.clear()
        assert not echo.batch(*ASK, *flags).failed
        return sorted(echo.prompts)

    write_texts("1", "2")
    assert paid_for() == ["1", "2"]
    write_texts("3", "2", "1")
    assert (paid_for(), column("answer")) == (["3"], ["3", "2", "1"])
    assert paid_for("--limit", 1, "--prompt", "{text}0") == ["30"]
    assert paid_for("--limit", 1, "--system", "s") == ["s|3"]
    assert paid_for("--limit", 1, "--schema", '{"type": "integer"}') == ["3"]
    assert paid_for() == []
    assert paid_for("--limit", 1, "--temperature", 0) == ["3"]
    assert paid_for("--limit", 1, "--temperature", 0, "--fresh") == ["3"]


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (Journal, "add_upload"),
        (Journal, "set_batch"),
        (ApiClient, "download"),
        (Journal, "end_upload"),
        (DelimitedWriter, "write"),
    ],
)
def test_an_interruption_on_either_side_of_a_step(echo, monkeypatch, owner, step):
    original = getattr(owner, step)

    def before(*arguments):
        raise KeyboardInterrupt

    def after(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    for interrupted in (before, after):
        texts = [f"{interrupted.__name__} {number}" for number in range(2)]
        write_texts(*texts)
        write("out.csv", "the last output")
        echo.requests.clear()
        with monkeypatch.context() as patch:
            patch.setattr(owner, step, interrupted)
            assert "Interrupted" in echo.batch(*ASK).said
        assert Path("out.csv").read_text() == "the last output"
        assert not echo.batch(*ASK).failed
        assert column("answer") == sorted(echo.prompts) == texts
    assert echo.count("batches") == 2
    assert {path.name for path in Path().iterdir()} == {"in.csv", "out.csv", "out.csv.batch"}


def test_every_second_answer_is_lost(db, store, monkeypatch):
    calls = count()

    def lose(method, path):
        if next(calls) % 2:
            raise Unavailable("The connection was lost.")

    write_texts(*"abcde")
    after_call(monkeypatch, lose)
    with echo_server(db, store, max_batch_lines=2) as echo:
        assert not echo.batch(*ASK).failed
    assert column("answer") == sorted(echo.prompts) == list("abcde")


def test_retrying_runs_only_the_failures(echo):
    write_texts("a", "b", "c", "d")
    echo.failing = {"b", "c"}
    ran = echo.batch(*ASK, "--limit", 3)
    assert ran.failed
    assert "Row 3: The worker broke." in ran.said
    assert "1 of 3 rows completed (2 failed)" in ran.said
    assert echo.batch(*ASK, "--limit", 3).failed
    echo.failing = {"c"}
    assert echo.batch(*ASK, "--retry-failed").failed
    assert column("error") == ["", "", "The worker broke."]
    assert "has changed" in echo.batch(*ASK, "--retry-failed", "--prompt", "{text}?").said
    write_texts("a", "b", "corrected", "d")
    for _ in range(2):
        assert not echo.batch(*ASK, "--retry-failed").failed
    assert column("answer") == ["a", "b", "corrected"]
    assert sorted(echo.prompts) == ["a", "b", "b", "c", "c", "corrected"]


@pytest.mark.parametrize("flag", ["--retry-failed", "--fresh"])
def test_an_interrupted_second_try_runs_each_row_once(echo, monkeypatch, flag):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    write_texts("a")
    echo.failing = {"a"}
    echo.batch(*ASK)
    with monkeypatch.context() as patch:
        patch.setattr(DelimitedWriter, "write", interrupt)
        assert "Interrupted" in echo.batch(*ASK, flag).said
    assert "1 failed" in echo.batch(*ASK, flag).said
    assert echo.prompts == ["a", "a"]


def test_a_cut_answer_fails_and_can_be_retried_with_more_tokens(echo):
    write_texts("1", "1234")
    ask = (*ASK, "--schema", '{"type": "integer"}', "--max-tokens", 2)
    assert echo.batch(*ask).failed
    assert column("answer") == ["1", "12"]
    assert "Raise --max-tokens" in column("error")[1]
    assert not echo.batch(*ask, "--retry-failed", "--max-tokens", 9).failed
    assert not echo.batch(*ask).failed
    assert column("answer") == ["1", "1234"]
    assert sorted(echo.prompts) == ["1", "1234", "1234"]
    assert not echo.batch(*ask, "--max-tokens", 9).failed
    assert echo.prompts[3:] == ["1"]  # the other row has had these settings


def test_a_new_prompt_cancels_the_interrupted_run(echo, monkeypatch):
    def resume_once_cancelled(method, path):
        if path.endswith("/cancel"):
            eventually(lambda: echo.db.sql("SELECT id FROM batches WHERE stage = 'ended'"))
            echo.is_paused = False

    write_texts("a")
    interrupt_a_waiting_run(echo, *ASK, "--prompt", "old {text}")
    after_call(monkeypatch, resume_once_cancelled)
    assert not echo.batch(*ASK).failed
    assert column("answer") == echo.prompts == ["a"]
    assert not echo.batch(*ASK, "--prompt", "old {text}").failed


def test_rows_run_again_if_their_results_have_gone(echo):
    write_texts("a")
    interrupt_a_waiting_run(echo, *ASK)
    echo.is_paused = False
    query = "SELECT output_file_id FROM batches WHERE stage = 'ended'"
    [(file_id,)] = eventually(lambda: echo.db.sql(query))
    httpx2.delete(f"{echo.url}/v1/files/{file_id}").raise_for_status()
    assert "its rows run again" in echo.batch(*ASK).said
    assert column("answer") == ["a"]


def test_an_input_that_changes_under_a_run_is_not_joined_to_its_answers(echo, monkeypatch):
    write_texts("a", "b")
    with monkeypatch.context() as patch:
        after_call(patch, lambda _, path: path == "/batches" and write_texts("new", "a", "b"))
        assert "The input changed" in echo.batch(*ASK).said
    assert not Path("out.csv").exists()
    assert not echo.batch(*ASK).failed
    assert column("answer") == ["new", "a", "b"]
    assert len(echo.prompts) == 3


def test_a_journal_that_cannot_be_used(echo):
    write_texts("a")
    with Journal.open(Path("out.csv.batch")):
        assert "Another `radixq batch` is using" in echo.batch(*ASK).said
    assert "nothing to retry" in echo.batch(*ASK, "--retry-failed").said
    notes = write("out.csv.batch", "Someone's notes")
    assert "Delete it to start again" in echo.batch(*ASK).said
    assert (notes.read_text(), echo.count("files")) == ("Someone's notes", 0)
