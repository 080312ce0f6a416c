"""Image files, each stored once under its SHA-256 for as long as a job or a turn refers to it.

A transaction that adds references first locks or inserts all its images, in the order of their
keys. One that drops references never waits for an image. So images that jobs share cannot make
their transactions wait for each other in a circle.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import Column, Connection, bindparam, case, delete, exists, func, insert, select

from radixq_shared.ids import new_id
from radixq_shared.store.schema import images, job_images, loose_images, turn_images
from radixq_shared.store.sql.database import upsert

SLICE = 500  # so that no transaction is long

# These run for every request with an image, and building one costs more than running it.
_READ = select(images).where(images.c.sha256.in_(bindparam("keys", expanding=True)))
_KEYS = _READ.with_only_columns(images.c.sha256).order_by(images.c.sha256)
_LENGTH = func.length(images.c.data)
_READ_SMALL = _READ.with_only_columns(
    images.c.sha256, _LENGTH, case((bindparam("limit") >= _LENGTH, images.c.data))
)
# The lock keeps a purge from deleting an image between this lookup and our reference to it.
_PRESENT = _KEYS.with_for_update(read=True, key_share=True)
_REFER = {table: insert(table) for table in (job_images, turn_images)}
_IS_UNUSED = [~exists().where(table.c.sha256 == images.c.sha256) for table in _REFER]
_UNUSED = _KEYS.where(*_IS_UNUSED)
_LOCK_UNUSED = _UNUSED.with_for_update(skip_locked=True)


def store(connection: Connection, files: Mapping[str, bytes]) -> None:
    """Insert the files that are new, and lock the others. The caller must refer to them all."""
    missing = set(files)
    while missing:  # one that another transaction inserts first is locked in the next pass
        missing -= set(connection.scalars(_PRESENT, {"keys": list(missing)}))
        insertion = upsert(connection, images).on_conflict_do_nothing().returning(images.c.sha256)
        for key in sorted(missing):
            missing.discard(connection.scalar(insertion, {"sha256": key, "data": files[key]}))


def attach(
    connection: Connection, owner: Column[str], owner_id: str, keys: Collection[str]
) -> None:
    """Refer to images that this transaction has stored, in the table of `owner`."""
    if references := [{owner.name: owner_id, "sha256": key} for key in keys]:
        connection.execute(_REFER[owner.table], references)


def read(connection: Connection, keys: Collection[str]) -> dict[str, bytes]:
    return {row.sha256: row.data for row in connection.execute(_READ, {"keys": list(keys)})}


def read_small(connection: Connection, keys: Collection[str], limit: int) -> dict[str, bytes | int]:
    """The files of up to `limit` bytes, and only the lengths of the others."""
    rows = connection.execute(_READ_SMALL, {"keys": list(keys), "limit": limit})
    return {key: length if data is None else data for key, length, data in rows}


def detach(connection: Connection, job_ids: Collection[str]) -> set[str]:
    """Drop the jobs' references, and return the keys that they named."""
    references = delete(job_images).where(job_images.c.job_id.in_(job_ids))
    return set(connection.scalars(references.returning(job_images.c.sha256)))


def release(connection: Connection, keys: Collection[str]) -> None:
    """After references to these images were dropped, delete those that are now unused.

    The others are looked at again later. Another purge may be dropping their last references, and
    neither would see the other's work.
    """
    if keys:
        _note_as_loose(connection, set(keys) - _delete_unused(connection, keys))


def release_loose(connection: Connection) -> int:
    """Look again at some of the images that `release` has left. Returns how many are settled."""
    some = select(loose_images.c.id).limit(SLICE).with_for_update(skip_locked=True)
    if not (ids := connection.scalars(some).all()):
        return 0
    taken = delete(loose_images).where(loose_images.c.id.in_(ids))
    keys = set(connection.scalars(taken.returning(loose_images.c.sha256)))
    _delete_unused(connection, keys)
    locked = connection.scalars(_UNUSED, {"keys": list(keys)}).all()
    _note_as_loose(connection, locked)
    return len(ids) - len(locked)


def _delete_unused(connection: Connection, keys: Collection[str]) -> set[str]:
    if not (locked := connection.scalars(_LOCK_UNUSED, {"keys": list(keys)}).all()):
        return set()
    # Only a later statement sees a reference that was committed just before we had the lock.
    deletion = delete(images).where(images.c.sha256.in_(locked), *_IS_UNUSED)
    return set(connection.scalars(deletion.returning(images.c.sha256)))


def _note_as_loose(connection: Connection, keys: Collection[str]) -> None:
    if notes := [{"id": new_id("loose_"), "sha256": key} for key in keys]:
        connection.execute(insert(loose_images), notes)
