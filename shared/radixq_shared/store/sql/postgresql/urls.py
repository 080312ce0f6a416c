"""libpq's URLs, whose lists of hosts SQLAlchemy understands only as query parameters."""

import re
from urllib.parse import unquote

from sqlalchemy import URL, make_url

_DEFAULT_PORT = 5432
_HOST_LIST = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?+)([^/?@]*,[^/?@]*)([/?].*)?")


def parse(text: str) -> URL:
    """Any URL. In `postgresql://a:1,b:2/db`, the hosts and the ports move to the query."""
    if not (match := _HOST_LIST.fullmatch(text)):
        return make_url(text)
    start, listed, rest = match.groups("")
    servers = [make_url(f"postgresql://{each.strip()}") for each in listed.split(",")]
    hosts = ",".join(unquote(server.host or "") for server in servers)
    ports = ",".join(str(server.port or _DEFAULT_PORT) for server in servers)
    return make_url(start + rest).update_query_dict({"host": hosts, "port": ports})


def describe(url: URL) -> str:
    """For messages: where it leads, without the password or any option."""
    place = "&".join(f"{name}={url.query[name]}" for name in ("host", "port") if name in url.query)
    bare = url.set(drivername=url.get_backend_name(), query={}).render_as_string()
    return f"{bare}?{place}" if place else bare
