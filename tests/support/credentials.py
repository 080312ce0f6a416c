"""What a caller sends to say who it is."""

from sqlalchemy import inspect, text


def admin_token(database):
    with database.reading() as connection:
        # Tests are also run against the first release, to see them fail. It has no token.
        if not inspect(connection).has_table("admin_token"):
            return "none"
        return connection.scalar(text("SELECT secret FROM admin_token"))


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def as_admin(database):
    """The headers of an admin, while no key exists."""
    return bearer(admin_token(database))
