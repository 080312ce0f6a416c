"""Recovering from a full disk, step by step. `tests/system` has a disk that is really full."""

import asyncio
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from radixq_shared.store import StoreFull
from radixq_shared.store.batch import files
from radixq_shared.store.sql.disk import sqlite, watch
from radixq_shared.store.sql.disk.reserve_file import ReserveFile

SECRET = b"nobody may find this. "
pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_overwriting_goes_on_if_the_disk_fills_again_halfway(db, database, monkeypatch):
    disk = sqlite.SqliteDisk(database, database.reserve)

    def holds_secret():
        assert database.truncate_log(1)
        return SECRET in Path(database.url.database).read_bytes()

    db(files.begin, "file", "ann", "name", "batch")
    db(files.append, "file", SECRET * 250_000)
    monkeypatch.setattr(ReserveFile, "free_bytes", 5 << 20)  # only deleting can make room
    disk.give_up_reserve()
    assert not disk.restore_reserve()
    db(files.remove, "file")
    assert holds_secret()

    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "OVERWRITE_SECONDS", 0)
        assert disk.restore_reserve()
    for _ in range(4):  # which takes most of the free pages
        assert db(sqlite._overwrite_some)
    disk.give_up_reserve()
    monkeypatch.setattr(sqlite, "OVERWRITE_SECONDS", 60)
    assert disk.restore_reserve()
    assert not holds_secret()
    assert db.sql("SELECT * FROM padding") == []


def report(monkeypatch, total, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=total, free=free))


@pytest.mark.parametrize(("total", "free"), [(500 << 30, 100 << 20), (0, 0)])
async def test_a_disk_that_has_room_or_reports_no_size_is_not_full(store, monkeypatch, total, free):
    report(monkeypatch, total, free)
    await store.check_disk()
    await store.add(files.begin, "file", "ann", "name", "batch")
    await store.add(files.append, "file", bytes(1 << 20))


@pytest.mark.parametrize("is_new_content", [True, False])
async def test_it_stays_full_only_for_accepted_work(store, monkeypatch, is_new_content):
    monkeypatch.setattr(watch, "STAY_FULL_SECONDS", 1000)
    report(monkeypatch, 40 << 20, 17 << 20)  # which is enough to take content again
    await store.write(files.begin, "file", "ann", "name", "batch")
    with pytest.raises(StoreFull):
        await (store.add if is_new_content else store.write)(files.append, "file", bytes(8 << 20))
    await store.check_disk()
    assert store.is_full != is_new_content


def test_a_check_that_began_before_a_write_failed_leaves_the_disk_full(database, monkeypatch):
    def find_room_too_early(_):
        disk.make_room()
        return True

    disk = watch.DiskWatch(database)
    monkeypatch.setattr(sqlite.SqliteDisk, "restore_reserve", find_room_too_early)
    disk.check()
    assert disk.is_full


async def test_content_that_waits_to_be_written_does_not_take_the_reserve(store, monkeypatch):
    is_busy, may_go_on, give_up = threading.Event(), threading.Event(), ReserveFile.give_up

    def give_up_and_let_the_writer_run(reserve):
        give_up(reserve)
        report(monkeypatch, 40 << 20, 9 << 20)
        may_go_on.set()
        asyncio.run_coroutine_threadsafe(asyncio.wait([content]), loop).result(60)

    await store.check_disk()
    loop = asyncio.get_running_loop()
    earlier = asyncio.create_task(store.write(lambda _: (is_busy.set(), may_go_on.wait(60))))
    await asyncio.to_thread(is_busy.wait)
    content = asyncio.create_task(store.add(files.begin, "file", "ann", "name", "batch"))
    await asyncio.sleep(0)
    monkeypatch.setattr(ReserveFile, "give_up", give_up_and_let_the_writer_run)
    report(monkeypatch, 40 << 20, 0)
    await asyncio.gather(store.check_disk(), earlier)
    with pytest.raises(StoreFull):
        await content
