"""Commits that go wrong: simulated on any database, or by a proxy in front of PostgreSQL."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from sqlalchemy import make_url
from sqlalchemy.exc import OperationalError


def _cut_off():
    return OperationalError("COMMIT", None, ConnectionResetError(), connection_invalidated=True)


class CommitFaults:
    """Takes the place of a database's `writing`. It does no harm until it is told to."""

    def __init__(self, database):
        self.lost = 0
        self._writing, database.writing = database.writing, self._faulty
        self.mend()

    def lose_answers(self, then_outage=False):
        """Every commit happens, and its caller sees a broken connection. Only the commit that
        follows a lost answer is answered, since it settles the doubt."""
        self._loses_answers, self._then_outage = True, then_outage

    def lose_next_commit(self, then_outage=False):
        """The caller sees the same, but the commit never reached the database."""
        self._loses_commit, self._then_outage = True, then_outage

    def mend(self):
        self._loses_answers = self._loses_commit = self._then_outage = self.is_down = False
        self._has_just_lost = False

    @contextmanager
    def _faulty(self):
        if self.is_down:
            raise OperationalError(None, None, ConnectionRefusedError())
        with self._writing() as connection:
            yield connection
            if self._loses_commit:
                self._loses_commit = False
                self._break()
        self._has_just_lost = self._loses_answers and not self._has_just_lost
        if self._has_just_lost:
            self._break()

    def _break(self):
        self.lost += 1
        self.is_down = self._then_outage
        raise _cut_off()


class CommitCutter(socketserver.ThreadingTCPServer):
    """A proxy that passes COMMIT on to PostgreSQL, and hangs up on the client without the answer.

    It does so once for each transaction that has sent the `trigger`.
    """

    daemon_threads = True

    def __init__(self, database_url, trigger):
        super().__init__(("127.0.0.1", 0), _Connection)
        url = make_url(database_url)
        self.target, self.trigger, self.cuts = (url.host, url.port), trigger, 0
        proxied = url.set(port=self.server_address[1]).update_query_dict({"sslmode": "disable"})
        self.url = proxied.render_as_string(hide_password=False)

    @classmethod
    @contextmanager
    def running(cls, database_url, trigger):
        with cls(database_url, trigger) as proxy:
            threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield proxy
            finally:
                proxy.shutdown()


class _Connection(socketserver.BaseRequestHandler):
    is_cut = False

    def handle(self):
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            threading.Thread(target=self._answer, args=[far], daemon=True).start()
            is_triggered = False
            while data := self.request.recv(1 << 20):
                is_triggered |= self.server.trigger in data
                if is_triggered and b"COMMIT\0" in data:
                    self.is_cut = True
                    self.server.cuts += 1
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _answer(self, far):
        with suppress(OSError):
            while (data := far.recv(1 << 20)) and not self.is_cut:
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
