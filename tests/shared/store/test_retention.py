from radixq_shared.ids import new_id
from radixq_shared.store.batch import files
from radixq_shared.store.jobs import images, lifecycle, purging, records
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY


def test_only_old_content_that_has_ended_goes(db):
    ended = db.accept(images={"a": b"A", "b": b"B"}, metadata={"k": "v"})
    waiting = db.accept(images={"b": b"B"})
    db(lifecycle.cancel, ended.job_id)
    assert db(purging.purge_older_than, 60, JOB_EVENTS_ONLY) == 0
    assert [db(purging.purge_older_than, -1, JOB_EVENTS_ONLY) for _ in "12"] == [1, 0]
    assert db(images.read, ["a", "b"]) == {"b": b"B"}
    assert [bool(db(records.read_request, w.job_id)) for w in (ended, waiting)] == [False, True]
    assert db.sql("SELECT count(*) FROM job_labels") == [(0,)]
    assert db.row(ended).status == "cancelled"


def test_files_go_when_they_expire_or_grow_old(db, monkeypatch):
    def stored():
        return {id for (id,) in db.sql("SELECT file_id FROM file_chunks")}

    whole, uploading, abandoned = (new_id("file-") for _ in range(3))
    for id in (whole, uploading, abandoned):
        if id == abandoned:
            monkeypatch.setattr(files, "UNFINISHED_SECONDS", -1)
        db(files.begin, id, "t", "name", "batch")
        db(files.append, id, b"data")
    db(files.publish, whole, None)
    for older_than, left in (
        (None, {whole, uploading}),
        (60, {whole, uploading}),
        (-1, {uploading}),
    ):
        while db(files.erase_one_expired, older_than):
            pass
        assert stored() == left
