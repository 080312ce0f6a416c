"""libpq's URLs, whose lists of hosts SQLAlchemy understands only as query parameters."""

import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url

from radixq_shared.errors import CommandError

_DEFAULT_PORT = 5432
_HOST_LIST = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?+)([^/?@]*,[^/?@]*)([/?].*)?")
# In both, a password would pass for a host, a database or an option, and errors quote those.
_SECOND_URL = re.compile(r"postgres[\w+]*://.*postgres[\w+]*://", re.DOTALL)
_SECOND_AT = re.compile(r"postgres[\w+]*://[^:/]*:[^@]*@[^?]*@")


def parse(text: str) -> URL:
    """Any URL. In `postgresql://a:1,b:2/db`, the hosts and the ports move to the query."""
    if _SECOND_URL.match(text):
        raise CommandError(
            "--database takes one URL. List the servers in it, as in "
            "postgresql://user:password@db1,db2/radixq."
        )
    if _SECOND_AT.match(text):
        raise CommandError("In --database, give the password once, and write an @ in it as %40.")
    if not (match := _HOST_LIST.fullmatch(text)):
        return make_url(text)
    start, listed, rest = match.groups("")
    servers = [make_url(f"postgresql://{each}") for each in listed.replace(",", " ").split()]
    hosts = ",".join(unquote(server.host or "") for server in servers)
    ports = ",".join(str(server.port or _DEFAULT_PORT) for server in servers)
    return make_url(start + rest).update_query_dict({"host": hosts, "port": ports})


def describe(url: URL) -> str:
    """For messages: where it leads, without the password or any option."""
    place = "&".join(f"{name}={url.query[name]}" for name in ("host", "port") if name in url.query)
    bare = url.set(drivername=url.get_backend_name(), query={}).render_as_string()
    return f"{bare}?{place}" if place else bare
