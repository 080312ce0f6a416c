"""The one key that --api-key gives."""

import logging
import socket

import pytest

from radixq_gateway.server import require_protection
from radixq_shared.errors import CommandError
from radixq_shared.settings import GatewaySettings
from radixq_shared.store.tenants import keys
from tests.support.credentials import admin_token
from tests.support.local_gateways import local_gateway

KEY = "sk-a-secret-of-my-own"


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
def gateway(store, database_url, db):
    db.heartbeat("w")
    return lambda key: local_gateway(store, database_url, api_key=key)


async def test_it_closes_the_gateway_and_is_no_admin(gateway, database):
    async with gateway(f"{KEY}\n") as server:
        assert (await server.http.get("/v1/models")).status_code == 401
        for wrong in (KEY[:-1], f"{KEY}x", "unused"):
            assert await server.status("/v1/models", wrong) == 401
        assert [await server.status(path, KEY) for path in ("/v1/models", "/v1/jobs")] == [200] * 2
        for path in ("/metrics", "/console/api/overview"):
            assert await server.status(path, KEY) == 403
            assert await server.status(path, admin_token(database)) == 200


async def test_another_key_in_the_other_header_does_not_hide_it(gateway):
    async with gateway(KEY) as server:
        for bearer, other, status in ((KEY, "sk-a", 400), ("sk-a", KEY, 400), ("a", "b", 401)):
            headers = {"authorization": f"Bearer {bearer}", "x-api-key": other}
            for path in ("/v1/messages", "/v1/completions"):
                assert (await server.http.post(path, headers=headers)).status_code == status


async def test_its_data_is_its_own_and_outlasts_its_value(gateway, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    async with gateway(None) as server:
        anonymous = [(await server.submit("unused")).headers["location"]]
    async with gateway(KEY) as server:
        own = await server.store_everything(KEY)
        alice = await server.secret_from("keys", "create", "alice")
        hers = await server.store_everything(alice)
        assert {await server.status(path, KEY) for path in anonymous + hers} == {404}
        assert {await server.status(path, alice) for path in own} == {404}
        assert KEY not in repr(server.gateway.settings)
    async with gateway("another") as server:
        assert {await server.status(path, "another") for path in own} == {200}
        assert await server.status("/v1/models", KEY) == 401
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("radixq.db*"))
    logged = repr([vars(record) for record in caplog.records]).encode()
    for secret in (KEY, keys.digest(KEY)):
        assert secret.encode() not in stored + logged


async def test_a_stored_key_in_the_variable_keeps_its_tenant_and_can_be_revoked(gateway, db, store):
    """`radixq batch` reads RADIXQ_API_KEY too, so a server may inherit a client's key."""
    alice = db(keys.create, "alice", False, keys.Quota())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await require_protection(listener, GatewaySettings(api_key=alice), store)
        async with gateway(alice) as server:
            await server.submit(alice)
            assert db.sql("SELECT key_name FROM jobs") == [("alice",)]
            await server.radixq("keys", "revoke", "alice")
            assert await server.status("/v1/models", alice) == 401
        with pytest.raises(CommandError, match="revoked"):
            await require_protection(listener, GatewaySettings(api_key=alice), store)
