"""Teams, with a name, allowed models and a budget, and keys that expire or are suspended."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("LOCK TABLE api_keys, tenants")  # in the order in which gateways read them
    for column in (
        sa.Column("team", sa.Text),
        # Every earlier tenant was made for one key.
        sa.Column("is_implicit", sa.Boolean, nullable=False, server_default=sa.true()),
        sa.Column("models", sa.Text),
        sa.Column("monthly_budget", sa.BigInteger),
        sa.Column("suspended_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("tenants", column)
    for name in ("expires_at", "suspended_at"):
        op.add_column("api_keys", sa.Column(name, sa.DateTime(timezone=True)))
    op.create_index("ix_api_keys_tenant", "api_keys", ["tenant"])
    op.execute(
        "UPDATE tenants SET team = (SELECT min(name) FROM api_keys WHERE tenant = tenants.id)"
    )
    op.create_index("ix_tenants_team", "tenants", ["team"], unique=True)
