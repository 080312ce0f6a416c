"""HTTPS, and the files that it needs."""

import asyncio
import logging
import ssl
import subprocess

import httpx2
import pytest

from radixq_gateway import server
from radixq_shared.errors import CommandError
from radixq_shared.settings import GatewaySettings
from tests.support.listening import STREAMS, Reader, listening
from tests.support.servers import find_program


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("tls"), find_program("openssl", "openssl")
    for command in (
        "ecparam -name prime256v1 -genkey -out key",
        "ecparam -name prime256v1 -genkey -out other",
        "genpkey -algorithm ed25519 -out other-kind",
        "pkey -in key -aes128 -passout pass:word -out locked",
        "req -x509 -key key -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out cert",
        "x509 -in cert -outform der -out der",
    ):
        subprocess.run([program, *command.split()], cwd=folder, check=True)
    certificate = (folder / "cert").read_text()
    (folder / "both").write_text(certificate + (folder / "key").read_text())
    (folder / "cut").write_text(certificate[:200])
    return folder


def settings(files, certificate, key):
    return {"ssl_certfile": certificate and files / certificate, "ssl_keyfile": key and files / key}


@pytest.mark.parametrize(("certificate", "key"), [("cert", "key"), ("both", None)])
async def test_a_stream_arrives_over_https(start, files, certificate, key):
    gateway = await start(**settings(files, certificate, key), sse_keep_alive_interval=0.02)
    assert gateway.url.startswith("https://")
    trust = ssl.create_default_context(cafile=files / "cert")
    async with httpx2.AsyncClient(base_url=gateway.url, verify=trust) as http:
        with pytest.raises(httpx2.TransportError):
            await http.get(gateway.url.replace("https", "http") + "/health")
        reader = await Reader.open(http, "/v1/completions", STREAMS["/v1/completions"])
        gateway.complete(*await gateway.claim(), "Hello")
        assert b"Hello" in await reader.rest()


async def test_an_idle_client_does_not_hold_up_a_stop(db, store, files, monkeypatch, caplog):
    monkeypatch.setattr(server, "TLS_CLOSE_SECONDS", 0.2)
    with httpx2.Client(verify=ssl.create_default_context(cafile=files / "cert")) as idle:
        async with listening(db, store, **settings(files, "both", None)) as gateway:
            assert (await asyncio.to_thread(idle.get, f"{gateway.url}/health")).is_success
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        (None, "key", "needs --ssl-certfile"),
        ("cert", None, "add --ssl-keyfile"),
        ("absent", "key", "Cannot read --ssl-certfile .*absent: No such file"),
        ("cert", ".", "Cannot read --ssl-keyfile .*: Is a directory"),
        ("key", "cert", "holds no certificate"),
        ("der", "key", "no certificate in PEM format"),
        ("cert", "cert", "holds no private key"),
        ("cert", "locked", "passphrase"),
        ("cert", "other", "does not belong to the key"),
        ("cert", "other-kind", "does not belong to the key"),
        ("cut", "key", "cannot be used"),
    ],
)
def test_a_bad_file_is_named_before_the_port_is_taken(files, certificate, key, message):
    with pytest.raises(CommandError, match=message):
        server.listen(GatewaySettings(port=0, **settings(files, certificate, key)))
