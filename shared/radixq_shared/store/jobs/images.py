"""Image files, each stored once under its SHA-256 for as long as a job refers to it."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select

from radixq_shared.store.schema import images, job_images
from radixq_shared.store.sql.database import upsert

# These run for every request with an image, and building one costs more than running it.
_READ = select(images).where(images.c.sha256.in_(bindparam("keys", expanding=True)))
# The lock keeps a purge from deleting an image between this look and our reference to it.
_PRESENT = _READ.with_only_columns(images.c.sha256).with_for_update(read=True, key_share=True)
_REFER = insert(job_images)


def attach(connection: Connection, job_id: str, files: Mapping[str, bytes]) -> None:
    if not files:
        return
    known = set(connection.scalars(_PRESENT, {"keys": list(files)}))
    if new := [{"sha256": key, "data": files[key]} for key in sorted(files.keys() - known)]:
        connection.execute(upsert(connection, images).on_conflict_do_nothing(), new)
    connection.execute(_REFER, [{"job_id": job_id, "sha256": key} for key in files])


def read(connection: Connection, keys: Collection[str]) -> dict[str, bytes]:
    return {row.sha256: row.data for row in connection.execute(_READ, {"keys": list(keys)})}


def total_bytes(connection: Connection, keys: Collection[str]) -> int:
    size = select(func.sum(func.length(images.c.data))).where(images.c.sha256.in_(keys))
    return int(connection.scalar(size) or 0)


def detach(connection: Connection, job_ids: Collection[str]) -> None:
    """Drop jobs' references, and the images that nothing else refers to."""
    references = delete(job_images).where(job_images.c.job_id.in_(job_ids))
    if keys := set(connection.scalars(references.returning(job_images.c.sha256))):
        ours = images.c.sha256.in_(keys)
        # Two purges take turns, or each would leave a shared image for the other to delete.
        connection.execute(select(images.c.sha256).where(ours).with_for_update())
        in_use = exists().where(job_images.c.sha256 == images.c.sha256)
        connection.execute(delete(images).where(ours, ~in_use))
