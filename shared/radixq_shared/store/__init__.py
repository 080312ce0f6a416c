"""SQL, which holds the truth about every job.

Operations are plain functions of a connection, so that one transaction can hold many.
Synchronous code runs them on a `Database`, and asynchronous code through a `Store`.
"""

from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.group_commit import Store, StoreFull, StoreUnavailable, TooManyCopies

__all__ = ["Database", "Store", "StoreFull", "StoreUnavailable", "TooManyCopies"]
