"""TLS to a real PostgreSQL. Its name, db.test, is never looked up: `hostaddr` says where it is."""

import subprocess
from contextlib import closing

import pytest
from sqlalchemy import text

from benchmarks.servers.postgresql import hand_over
from radixq_shared.errors import CommandError
from radixq_shared.store import Database
from radixq_shared.store.sql.postgresql import tls
from tests.support.servers import PostgreSQL, find_program, required


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("PGSSLMODE", "PGSSLROOTCERT", "PGHOST", "PGHOSTADDR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def server():
    openssl = find_program("openssl", "openssl")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    with required(), PostgreSQL.running() as server:
        for command in (
            f"{new} -subj /CN=right -keyout right.key -out right.crt",
            f"{new} -subj /CN=wrong -keyout wrong.key -out wrong.crt",
            f"{new} -subj /CN=db -addext subjectAltName=DNS:db.test -CA right.crt -CAkey right.key "
            "-keyout data/server.key -out data/server.crt",
        ):
            subprocess.run([openssl, *command.split()], cwd=server.folder, check=True)
        hand_over(server.folder / "data/server.key")
        server.sql("ALTER SYSTEM SET ssl = on")
        server.stop()
        server.start()
        yield server


def is_encrypted(server, options="", host="db.test"):
    url = f"postgresql://radixq@{host}:{server.port}/postgres?hostaddr=127.0.0.1&{options}"
    with closing(Database(url)) as database, database.reading() as connection:
        return connection.scalar(text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))


@pytest.mark.slow
@pytest.mark.parametrize("place", ["URL", "PGSSLROOTCERT", "SSL_CERT_FILE", "home"])
def test_the_right_authority(server, place, monkeypatch, tmp_path):
    authority = server.folder / "right.crt"
    if place == "home":
        (tmp_path / ".postgresql").mkdir()
        (tmp_path / ".postgresql/root.crt").symlink_to(authority)
    elif place != "URL":
        monkeypatch.setenv(place, str(authority))
    assert is_encrypted(server, f"sslrootcert={authority}" if place == "URL" else "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "authority", "advice"),
    [
        ("db.test", None, r"not from a trusted authority.*\?sslrootcert=FILE"),
        ("db.test", "wrong.crt", "not from a trusted authority"),
        ("localhost", "wrong.crt", "not from a trusted authority"),
        ("other.test", "right.crt", "for another host. Put a name from the certificate"),
    ],
)
def test_a_failed_verification_says_what_to_do(server, host, authority, advice):
    with pytest.raises(CommandError, match=advice):
        is_encrypted(server, f"sslrootcert={server.folder / authority}" if authority else "", host)


@pytest.mark.slow
def test_a_server_without_tls_is_refused_unless_it_is_local(postgresql):
    with pytest.raises(CommandError, match=r"does not offer TLS.*\?sslmode=disable"):
        is_encrypted(postgresql)
    assert not is_encrypted(postgresql, host="localhost")


@pytest.mark.slow
def test_a_chosen_mode_is_respected(server, monkeypatch):
    assert is_encrypted(server, "sslmode=require")
    monkeypatch.setenv("PGSSLMODE", "disable")
    assert not is_encrypted(server)


@pytest.mark.parametrize(
    ("server", "is_verified"),
    [
        ({}, False),
        ({"host": "/run/postgresql"}, False),
        ({"host": "::1"}, False),
        ({"host": "postgres"}, True),
        ({"host": "192.0.2.1"}, True),
        ({"host": "localhost", "hostaddr": "192.0.2.1"}, True),
    ],
)
def test_only_this_machine_is_trusted(server, is_verified):
    assert (tls.defaults(server).get("sslmode") == "verify-full") == is_verified
