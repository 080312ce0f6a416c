"""The command line: what it prints, and that each mistake gets one clear line."""

import csv
import io
import json
import socket
import subprocess

import pytest

from tests.support.deployments import run_radixq
from tests.support.servers import find_program, free_port


def complaint(*arguments, **options):
    done = run_radixq(*arguments, **options)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr, done.stderr
    line = done.stderr.splitlines()[-1]
    assert line.startswith("radixq: "), done.stderr
    return line


def test_a_busy_port_given_in_the_environment(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port} is in use" in complaint(
            "serve", "--data-dir", tmp_path, RADIXQ_PORT=port
        )
        done = run_radixq("worker", "m", RADIXQ_METRICS_PORT=port, RADIXQ_LOG_FORMAT="json")
        assert (done.returncode, "--metrics-port" in json.loads(done.stderr)["message"]) == (
            1,
            True,
        )


def test_an_unreachable_broker_or_database(tmp_path):
    where = f"127.0.0.1:{free_port()}"
    for line in (
        complaint("worker", "m", "--broker", f"amqp://me:secret@{where}"),
        complaint("db", "upgrade", "--database", f"postgresql://me:secret@{where}/db"),
    ):
        assert where in line
        assert "secret" not in line


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["gateway", "--port", 0], "--broker"),
        (["gateway", "--port", 0, "--broker", "redis://host"], "amqp://"),
        (["serve", "--host", "0.0.0.0", "--port", 0], "--allow-open-access"),
        (["serve", "--mem-fraction", 2], "--mem-fraction"),
    ],
    ids=str,
)
def test_mistaken_flags(tmp_path, arguments, advice):
    assert advice in complaint(*arguments, "--data-dir", tmp_path, launch=subprocess.Popen)


def test_a_query_in_the_wrong_data_folder(tmp_path):
    query = ["sql", "SELECT 1", "--data-dir", tmp_path]
    missing = complaint(*query)
    assert not list(tmp_path.iterdir())
    (tmp_path / "radixq.db").touch()
    for line in (missing, complaint(*query)):
        assert (str(tmp_path) in line, "--data-dir" in line, "upgrade" in line) == (
            True,
            True,
            False,
        )


@pytest.mark.slow
def test_split_roles_refuse_a_missing_schema_and_a_wrong_password(rabbitmq, tmp_path):
    flags = ["--data-dir", tmp_path, "--broker"]
    assert "radixq db upgrade" in complaint("gateway", "--port", 0, *flags, rabbitmq.url)
    assert "radixq db upgrade" in complaint("worker", "m", *flags, rabbitmq.url)
    wrong = rabbitmq.url.replace(":guest@", ":wrong@")
    assert "ACCESS_REFUSED" in complaint("worker", "m", *flags, wrong)


@pytest.mark.slow
def test_models_that_cannot_be_served(tiny_model, tmp_path):
    def serve(model, *flags, **options):
        return complaint("serve", model, "--port", 0, "--data-dir", tmp_path, *flags, **options)

    offline = {"HF_HUB_OFFLINE": "1", "launch": subprocess.Popen}  # it is read at import
    assert "'nobody/no-such-model' is not" in serve("nobody/no-such-model", **offline)
    (tmp_path / "config.json").write_text('{"model_type": "mamba"}')
    assert "'mamba' is not supported" in serve(tmp_path)
    assert "Too little memory" in serve(tiny_model("llama"), "--kv-cache-tokens", 10**12)


def test_sql_in_each_format(db, database_url):
    db.accept(model="[red]\x1b[2J,m")
    query = (
        "SELECT model, attempts, worker, sum(images) AS images FROM request_log GROUP BY 1, 2, 3"
    )

    def output(format):
        return run_radixq("sql", query, "--database", database_url, "--format", format).stdout

    row = {"model": "[red]\x1b[2J,m", "attempts": 0, "worker": None, "images": 0}
    assert json.loads(output("json")) == [row]
    escaped = row["model"].replace("\x1b", "\\x1b")
    assert list(csv.reader(io.StringIO(output("csv")))) == [[*row], [escaped, "0", "", "0"]]
    assert output("table").splitlines()[-1].split() == ["[red]\\x1b[2J,m", "0", "0"]
    assert "read-only" in complaint("sql", "DELETE FROM jobs", "--database", database_url)


def test_the_request_in_the_greeting_works_when_pasted(server):
    find_program("curl", "curl")
    command = "curl " + server.gateway.log.read_text().split("\ncurl ")[1].split("\n\n")[0]
    done = subprocess.run(["sh", "-c", command], capture_output=True, check=True)
    assert server.model in done.stdout.decode()
    assert "error" not in json.loads(done.stdout)
