"""What a caller sends to say who it is."""

from sqlalchemy import text


def admin_token(database):
    with database.reading() as connection:
        return connection.scalar(text("SELECT secret FROM admin_token"))


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def as_admin(database):
    """The headers of an admin, while no key exists."""
    return bearer(admin_token(database))
