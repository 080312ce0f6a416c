"""The store follows a real primary to its standby, and keeps every write that it confirmed."""

import asyncio
from contextlib import AsyncExitStack, closing, suppress

import pytest
from sqlalchemy import text

import radixq_migrations
from benchmarks.chaos.links import Link
from benchmarks.servers import PgBouncer, PostgreSQLPair
from radixq_shared.errors import CommandError
from radixq_shared.store import Database, Store, StoreUnavailable
from radixq_shared.store.sql.disk.postgresql import PostgresqlDisk
from radixq_shared.store.sql.postgresql import connections, urls
from tests.support.servers import required


@pytest.fixture(scope="module")
def servers():
    with required(), PostgreSQLPair.running() as pair:
        url = pair.primary.new_database()
        with closing(Database(url)) as database:
            radixq_migrations.upgrade(database)
            with database.writing() as connection:
                connection.execute(text("CREATE TABLE marks (number integer)"))
        yield pair, url.rpartition("/")[2]


@pytest.fixture
def pair(servers):
    pair, _ = servers
    if not pair.primary.sql("SELECT 1 FROM pg_stat_replication"):
        pair.rebuild_standby()
    return pair


@pytest.fixture
def url(servers, pair):
    """Straight to the primary. libpq allows no shorter timeout."""
    return f"postgresql://radixq@127.0.0.1:{pair.primary.port}/{servers[1]}?connect_timeout=2"


@pytest.fixture
def standby(pair, url):
    return url.replace(f":{pair.primary.port}/", f":{pair.standby.port}/")


class Writers:
    """Four tasks that write until the block ends, when the table must hold what was confirmed."""

    def __init__(self, url):
        self._url, self._stack, self._is_over = url, AsyncExitStack(), False
        self.confirmed = []

    async def __aenter__(self):
        database = self._stack.enter_context(closing(await asyncio.to_thread(Database, self._url)))
        self.store = Store(database)
        self._stack.push_async_callback(asyncio.to_thread, self.store.close)
        await self.store.write(lambda connection: connection.execute(text("DELETE FROM marks")))
        numbers = iter(range(10**9))
        self._tasks = asyncio.gather(*(self._write(numbers) for _ in range(4)))
        await self.progress()
        return self

    async def __aexit__(self, failure, *_):
        async with self._stack, asyncio.timeout(30):
            if not failure:
                await self.progress()
            self._is_over = True
            await self._tasks
            read = text("SELECT number FROM marks ORDER BY number")
            stored = await self.store.read(lambda connection: connection.scalars(read).all())
            assert stored == sorted(self.confirmed)

    async def progress(self):
        goal = len(self.confirmed) + 40
        async with asyncio.timeout(30):
            while len(self.confirmed) < goal:
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(self._tasks), 0.02)

    async def until_refused(self, reason):
        """With a new write, because all four tasks may be waiting on a commit that is in doubt."""
        async with asyncio.timeout(30):
            while True:
                try:
                    await self.store.write(lambda _: None)
                except StoreUnavailable as error:
                    if reason in str(error):
                        return

    async def _write(self, numbers):
        def mark(connection, number):
            connection.execute(text("INSERT INTO marks VALUES (:n)"), {"n": number})

        while not self._is_over:
            try:
                await self.store.write(mark, number := next(numbers))
                self.confirmed.append(number)
            except StoreUnavailable:
                await asyncio.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["stop", "freeze"])
async def test_a_list_of_hosts_leads_to_the_new_primary(pair, url, failure):
    async with Writers(pair.url(url)) as writers:
        await asyncio.to_thread(getattr(pair.primary, failure))
        await asyncio.to_thread(pair.promote)
        await writers.progress()


@pytest.mark.slow
def test_the_disks_check_survives_a_standby(standby):
    """A standby cannot read the reserve, which is an unlogged table."""
    with closing(Database(f"{standby}&target_session_attrs=any")) as database:
        assert PostgresqlDisk(database).restore_reserve()


@pytest.mark.slow
async def test_an_address_that_reaches_the_standby_first(pair, url, tmp_path):
    with required(), closing(Link(url, tmp_path)) as proxy:
        async with Writers(proxy.url) as writers:
            await asyncio.to_thread(pair.primary.stop)
            proxy.close()
            proxy.open([pair.standby.port])
            await writers.until_refused("is a standby")
            await asyncio.to_thread(pair.promote)


@pytest.mark.slow
async def test_a_pooler_that_reaches_the_standby_first(pair, url):
    with required(), PgBouncer.running(pair.primary.port) as pooler:
        async with Writers(pooler.url(url)) as writers:
            pooler.point_at(pair.standby.port)
            await writers.until_refused("is a standby")
            await asyncio.to_thread(pair.primary.stop)
            await asyncio.to_thread(pair.promote)


@pytest.mark.slow
def test_a_slow_statement_on_a_healthy_primary_is_waited_for(url):
    with closing(Database(url)) as database, database.writing() as connection:
        seconds = connections.SILENCE_SECONDS + 0.5
        assert connection.scalar(text(f"SELECT 1 FROM pg_sleep({seconds})")) == 1


@pytest.mark.slow
def test_a_standby_is_used_only_on_request(standby):
    with pytest.raises(CommandError, match="is a standby, not the primary"):
        Database(standby)
    with closing(Database(f"{standby}&target_session_attrs=any")) as database:
        radixq_migrations.require_current(database)


@pytest.mark.parametrize(
    ("typed", "hosts", "ports"),
    [
        ("a:1,b:2/db", "a,b", "1,2"),
        ("a,b/db?sslmode=require", "a,b", "5432,5432"),
        ("a,b,/db", "a,b", "5432,5432"),  # to libpq, an empty host is this machine
        ("a:1, b/db", "a,b", "1,5432"),
        ("[::1]:1,[::2]/db", "::1,::2", "1,5432"),
        ("%2Frun,b:2/db", "/run,b", "5432,2"),
        ("/db?host=a,b&port=1,2", "a,b", "1,2"),
    ],
)
def test_lists_of_hosts(typed, hosts, ports):
    url = urls.parse(f"postgresql://me:se,c/ret@{typed}")
    assert (url.username, url.password, url.database) == ("me", "se,c/ret", "db")
    assert urls.describe(url) == f"postgresql://me:***@/db?host={hosts}&port={ports}"


def test_a_comma_in_a_password_is_no_list():
    url = urls.parse("postgresql://me:a,b/c@host/db")
    assert (url.password, url.host) == ("a,b/c", "host")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("me:secret@a/db,postgresql://me:secret@b/db", "takes one URL"),
        ("me:secret@a/db?sslmode=require postgres://me:secret@b/db", "takes one URL"),
        ("me:secret@a/db,me:secret@b/db", "give the password once"),
        ("me:x@secret@a,b/db", "write an @ in it as %40"),
    ],
)
def test_a_password_never_passes_for_a_place(typed, cause):
    with pytest.raises(CommandError, match=cause) as raised:
        urls.parse(f"postgresql://{typed}")
    assert "secret" not in str(raised.value)


def test_a_user_may_have_an_at_in_its_name():
    url = urls.parse("postgresql://me@corp:secret@host/db?application_name=a@b")
    assert (url.username, url.password, url.host) == ("me@corp", "secret", "host")
