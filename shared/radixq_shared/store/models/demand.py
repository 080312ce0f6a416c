"""The demand for each model. It is kept in SQL, so that gateways agree and can restart."""

from collections.abc import Mapping

from sqlalchemy import Connection, delete, select, update

from radixq_shared.demand import Demand
from radixq_shared.pools import ServedModel
from radixq_shared.store.schema import model_demand
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert

_READ = select(*model_demand.c["model", "demand"])
_LOCK = _READ.add_columns(model_demand.c.measured_at, now()).order_by(model_demand.c.model)


def read(connection: Connection) -> dict[str, Demand]:
    return {name: codec.decode(stored, Demand) for name, stored in connection.execute(_READ)}


def record(
    connection: Connection, models: Mapping[str, ServedModel], loads: Mapping[str, int]
) -> dict[str, Demand]:
    """Bring each model's demand up to now. `loads` has the models that are in use.

    Any number of gateways may do this, as each accounts only for the time since the last one.
    """
    for name in sorted(loads.keys() - read(connection).keys()):
        first = {"model": name, "demand": codec.encode(Demand()), "measured_at": now()}
        connection.execute(upsert(connection, model_demand).values(first).on_conflict_do_nothing())
    # A row that another gateway has locked is being brought up to date already, but not with what
    # only this one knows. So it waits.
    found = {}
    for name, stored, then, at in connection.execute(_LOCK.with_for_update()).all():
        # A model that this gateway has yet to hear of is left to those that have.
        if (model := models.get(name)) is None:
            continue
        demand = codec.decode(stored, Demand)
        demand = demand.after((at - then).total_seconds(), loads.get(name, 0), name in loads, model)
        own = model_demand.c.model == name
        if demand.seconds_left:
            found[name] = demand
            state = {"demand": codec.encode(demand), "measured_at": max(at, then)}
            connection.execute(update(model_demand).where(own).values(state))
        else:
            connection.execute(delete(model_demand).where(own))
    return found
