"""A limit on what each tenant stores, room for a full disk, and images that await deletion."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# The tenant's jobs that have content. The bound skips those that retention has long since purged.
OLDEST = "(SELECT min(created_at) FROM jobs WHERE content = 'kept')"
JOBS = f"""(
    SELECT id, request_bytes, outcome_bytes, images, history_id, turn_id FROM jobs
    WHERE tenant = tenants.id AND lane != 'batch' AND content != 'purged'
      AND content != 'transient' AND created_at >= {OLDEST}
    UNION ALL
    SELECT jobs.id, request_bytes, outcome_bytes, images, history_id, turn_id
    FROM batches JOIN jobs ON batch_id = batches.id
    WHERE batches.tenant = tenants.id AND (ended_at IS NULL OR ended_at >= {OLDEST})
      AND lane = 'batch' AND content != 'purged'
) AS own"""
# The turns that those jobs refer to, and all the turns before them.
PATH = f"""
    WITH RECURSIVE path(id) AS (
        SELECT coalesce(turn_id, history_id) FROM {JOBS}
        WHERE turn_id IS NOT NULL OR history_id IS NOT NULL
        UNION
        SELECT (SELECT parent_id FROM turns WHERE turns.id = path.id) FROM path
    )
"""


def upgrade() -> None:
    is_postgresql = op.get_bind().dialect.name == "postgresql"
    op.add_column("tenants", sa.Column("max_stored_bytes", sa.BigInteger))
    op.add_column("turns", sa.Column("size", sa.BigInteger))
    op.add_column("jobs", sa.Column("request_bytes", sa.BigInteger))
    op.create_index("ix_stored_conversations_tenant", "stored_conversations", ["tenant"])
    op.create_table(
        "loose_images",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sha256", sa.Text, nullable=False),
    )
    op.create_table("padding", sa.Column("zeros", sa.String(420), nullable=False))
    if is_postgresql:
        op.execute("ALTER TABLE padding SET (fillfactor = 10)")  # a small row takes a whole page
        # It is refilled each second while the disk is full, when the WAL can least afford to grow.
        op.execute("ALTER TABLE padding SET UNLOGGED")
    op.execute(_key_storage("octet_length({})" if is_postgresql else "length(CAST({} AS BLOB))"))


def _key_storage(bytes_of: str) -> str:
    """Rows from before this revision have no size, so their content is measured."""

    def size(*columns: str) -> str:
        return " + ".join(bytes_of.format(column) for column in columns)

    request = f"SELECT {size('request', 'metadata', 'options')} FROM job_contents"
    parts = [
        f"""SELECT sum(coalesce(request_bytes, ({request} WHERE job_id = own.id))
                       + coalesce(outcome_bytes, 0)) FROM {JOBS}""",
        # A stream that was cancelled has no result, but keeps all that it had produced.
        f"""SELECT sum((SELECT sum({size("deltas")}) FROM checkpoints WHERE job_id = own.id))
            FROM {JOBS}""",
        f"""{PATH} SELECT sum(coalesce(size, {size("messages")}))
            FROM path CROSS JOIN turns WHERE turns.id = path.id""",
        f"""{PATH} SELECT sum((SELECT length(data) FROM images WHERE sha256 = used.sha256)) FROM (
                SELECT sha256 FROM path CROSS JOIN turn_images WHERE turn_id = path.id
                UNION
                SELECT sha256 FROM {JOBS} CROSS JOIN job_images
                WHERE own.images > 0 AND job_id = own.id
            ) AS used""",
        "SELECT sum(size) FROM files WHERE tenant = tenants.id AND visible",
        # A batch that has yet to make jobs of its lines will store as much again as its input.
        """SELECT sum(size) FROM batches JOIN files ON files.id = input_file_id
           WHERE batches.tenant = tenants.id AND stage IN ('checking', 'loading')""",
        f"""SELECT sum({size("metadata")}
                + (SELECT coalesce(sum(size), 0) FROM conversation_items
                   WHERE conversation_id = stored_conversations.id)
                + (SELECT coalesce(sum({size("items", "coalesce(outcome, '')")}), 0)
                   FROM pending_turns WHERE conversation_id = stored_conversations.id))
            FROM stored_conversations WHERE tenant = tenants.id""",
    ]
    total = " + ".join(f"coalesce(({part}), 0)" for part in parts)
    return f"""
        CREATE VIEW key_storage AS
        SELECT name AS key_name, max_stored_bytes, CAST({total} AS BIGINT) AS stored_bytes
        FROM api_keys JOIN tenants ON tenants.id = api_keys.tenant
    """
