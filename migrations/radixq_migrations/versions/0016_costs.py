"""Each job's prices, each team's tally for its budget, and the views of what was spent.

No row of `jobs` is rewritten. The index behind `usage_daily` is built again, with more columns.
"""

from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0016"
down_revision = "0015"

TOKENS = ("prompt_tokens", "cached_tokens", "completion_tokens")
CHARGES = ("input_price", "cached_price", "output_price", "waived_cost")
CHARGED = "input_price IS NOT NULL AND finished_at IS NOT NULL"
TOKEN_SUMS = ", ".join(f"CAST(sum({name}) AS bigint) AS {name}" for name in TOKENS)


def upgrade() -> None:
    if _is_postgresql():
        _lock()
    op.add_column("tenants", sa.Column("tally", sa.Text))
    op.add_column("tenants", sa.Column("tallied_until", sa.DateTime(timezone=True)))
    for name in (*CHARGES, "max_prompt_tokens", "max_answer_tokens"):
        op.add_column("jobs", sa.Column(name, sa.BigInteger))
    op.create_index("ix_jobs_charged", "jobs", ["tenant", "finished_at"], **_where(CHARGED))
    op.drop_index("ix_jobs_usage", "jobs")
    usage = ["day", "model", "key_name", "tenant", *TOKENS, *CHARGES]
    op.create_index("ix_jobs_usage", "jobs", usage, **_where("completion_tokens IS NOT NULL"))

    replace_view = _earlier("0011")._replace_view
    replace_view("request_log", _request_log())
    replace_view("usage_daily", _usage_daily())
    op.execute(f"CREATE VIEW cost_monthly AS {_cost_monthly()}")


def _lock() -> None:
    """Locks that were taken later could deadlock with a running fleet."""
    for view in ("request_log", "usage_daily"):
        # LOCK would go on to the view's tables, of which its owner may not have the newest yet.
        op.execute(f"ALTER VIEW {view} RESET (check_option)")
    op.execute("LOCK TABLE tenants, jobs")


def _request_log() -> str:
    columns, _, tables = _earlier("0011")._request_log().partition("FROM jobs")
    cost = f"CASE WHEN completion_tokens IS NOT NULL THEN {_in_currency(_cost())} END"
    requested = "coalesce(requested_model, model) AS requested_model"
    return f"{columns}, {_team()} AS team, {cost} AS cost, {requested} FROM jobs {tables}"


def _usage_daily() -> str:
    return f"""
        SELECT day, model, key_name, count(*) AS requests, {TOKEN_SUMS},
               {_team()} AS team, {_in_currency(f"sum({_cost()})")} AS cost
        FROM jobs
        WHERE completion_tokens IS NOT NULL
        GROUP BY day, model, key_name, tenant
    """


def _cost_monthly() -> str:
    """Tenants that have had one name share their rows."""
    in_utc = "to_char(finished_at AT TIME ZONE 'UTC', 'YYYY-MM')"
    month = in_utc if _is_postgresql() else "substr(finished_at, 1, 7)"
    return f"""
        SELECT month, {_team()} AS team, model, CAST(sum(requests) AS bigint) AS requests,
               {TOKEN_SUMS}, {_in_currency("sum(cost)")} AS cost
        FROM (
            SELECT {month} AS month, tenant, model, count(*) AS requests, {TOKEN_SUMS},
                   sum({_cost()}) AS cost
            FROM jobs
            WHERE {CHARGED} AND {_cost()} > 0
            GROUP BY 1, 2, 3
        ) AS jobs
        GROUP BY 1, 2, 3
    """


def _cost() -> str:
    """In millionths of a millionth of the currency, which a sum of integers could not hold."""
    amount = "NUMERIC" if _is_postgresql() else "REAL"
    return f"""((prompt_tokens - cached_tokens) * CAST(input_price AS {amount})
                + cached_tokens * CAST(cached_price AS {amount})
                + completion_tokens * CAST(output_price AS {amount}) - coalesce(waived_cost, 0))"""


def _team() -> str:
    """Like `key_name`, it is the name of that time: a team that gave up its name is now NAME~1."""
    before_mark = "substr(team, 1, instr(team || '~', '~') - 1)"
    name = "split_part(team, '~', 1)" if _is_postgresql() else before_mark
    return f"(SELECT {name} FROM tenants WHERE tenants.id = jobs.tenant)"


def _in_currency(amount: str) -> str:
    if _is_postgresql():
        return f"trim_scale(coalesce({amount}, 0) * 0.000000000001)"
    return f"coalesce({amount}, 0) / 1e12"


def _earlier(revision: str) -> Any:
    """A released migration's module, which never changes."""
    return context.script.get_revision(revision).module


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"
