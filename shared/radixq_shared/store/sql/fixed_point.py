"""Exact decimals, for which SQLite has no type."""

from decimal import Decimal

from sqlalchemy import BigInteger, Dialect, TypeDecorator


class FixedPoint(TypeDecorator[Decimal]):
    """Stored as a whole number: with six `places`, 0.25 is 250000."""

    impl = BigInteger
    cache_ok = True

    def __init__(self, places: int) -> None:
        super().__init__()
        self.places = places

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else int(Decimal(value).scaleb(self.places))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value) / 10**self.places
