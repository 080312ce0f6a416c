"""Image files, each stored once under its SHA-256 for as long as a job or a turn refers to it."""

from collections.abc import Collection, Mapping

from sqlalchemy import Column, Connection, bindparam, delete, exists, insert, select

from radixq_shared.store.schema import images, job_images, turn_images
from radixq_shared.store.sql.database import upsert

# These run for every request with an image, and building one costs more than running it.
_READ = select(images).where(images.c.sha256.in_(bindparam("keys", expanding=True)))
_KEYS = _READ.with_only_columns(images.c.sha256).order_by(images.c.sha256)
# The lock keeps a purge from deleting an image between this lookup and our reference to it.
_PRESENT = _KEYS.with_for_update(read=True, key_share=True)
_REFER = {table: insert(table) for table in (job_images, turn_images)}


def attach(
    connection: Connection, owner: Column[str], owner_id: str, files: Mapping[str, bytes]
) -> None:
    """Store the files that are new, and add a reference to each in the table of `owner`."""
    if not files:
        return
    known = set(connection.scalars(_PRESENT, {"keys": list(files)}))
    if new := [{"sha256": key, "data": files[key]} for key in sorted(files.keys() - known)]:
        connection.execute(upsert(connection, images).on_conflict_do_nothing(), new)
    references = [{owner.name: owner_id, "sha256": key} for key in files]
    connection.execute(_REFER[owner.table], references)


def read(connection: Connection, keys: Collection[str]) -> dict[str, bytes]:
    return {row.sha256: row.data for row in connection.execute(_READ, {"keys": list(keys)})}


def detach(connection: Connection, job_ids: Collection[str]) -> set[str]:
    """Drop the jobs' references, and return the keys that they named."""
    references = delete(job_images).where(job_images.c.job_id.in_(job_ids))
    return set(connection.scalars(references.returning(job_images.c.sha256)))


def release(connection: Connection, keys: Collection[str]) -> None:
    """After references to these images were dropped, delete those that are now unused."""
    if not keys:
        return
    # The lock orders two purges, or each would leave a shared image for the other to delete.
    connection.execute(_KEYS.with_for_update(), {"keys": list(keys)})
    unused = (~exists().where(table.c.sha256 == images.c.sha256) for table in _REFER)
    connection.execute(delete(images).where(images.c.sha256.in_(keys), *unused))
