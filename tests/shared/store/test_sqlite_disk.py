"""Recovering from a full disk, step by step. `tests/system` has a disk that is really full."""

from pathlib import Path

import pytest

from radixq_shared.store.batch import files
from radixq_shared.store.sql.disk import sqlite
from radixq_shared.store.sql.disk.reserve_file import ReserveFile

SECRET = b"nobody may find this. "


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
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
