"""The listening socket, a thread for each client, and the watch that is kept over them."""

import atexit
import logging
import secrets
import select
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from fpduck.bi.server.catalog import Catalog
from fpduck.bi.server.limits import Limits
from fpduck.bi.server.login import USER, CancelRequest, Login
from fpduck.bi.server.portals import Portals
from fpduck.bi.server.runner import Runner, Served
from fpduck.bi.server.session import Session
from fpduck.bi.server.settings import Settings
from fpduck.bi.server.wire import Disconnected, Refusal, State, Wire

log = logging.getLogger("fpduck.serve")

WATCH_SECONDS = 0.05
# After its time is up a query has this long to say so. Only a client that does not read takes longer.
GRACE_SECONDS = 5
# Sockets that have not logged in are counted apart, so that a full server can still be asked to cancel.
STRANGERS = 128


@dataclass(eq=False)
class _Client:
    handle: socket.socket  # a duplicate, since TLS takes the first one over
    login_by: float
    thread: threading.Thread = field(init=False)
    key: bytes = b""
    runner: Runner | None = None

    def hang_up(self) -> None:
        with suppress(OSError):
            self.handle.shutdown(socket.SHUT_RDWR)

    def has_left(self) -> bool:
        """Only Linux tells without reading. Elsewhere a query ends at its next rows or its time limit."""
        if not hasattr(select, "POLLRDHUP"):
            return False
        events = select.poll()
        events.register(self.handle, select.POLLRDHUP)
        return bool(events.poll(0))


class Server:
    """A running server. `close()` stops it, and so does the end of a `with` block."""

    user = USER

    def __init__(
        self, listener: socket.socket, served: Served, login: Login, password: str, limits: Limits
    ) -> None:
        self.host, self.port = listener.getsockname()[:2]
        self.database, self.password = served.name, password
        self._listener, self._served, self._login, self._limits = listener, served, login, limits
        self._catalog = Catalog(served.name, served.schema)
        self._clients: list[_Client] = []
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._process_ids = count(1)
        self._thread = threading.Thread(target=self._listen, name="fpduck-serve", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<fpduck server of '{self.database}' on {self.host} port {self.port}>"

    def wait(self) -> None:
        """Blocks until the server is closed."""
        while not self._closing.wait(1):  # a wait without a timeout is deaf to Ctrl-C on Windows
            pass

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join()
        self._listener.close()
        while clients := list(self._clients):
            for client in clients:
                client.hang_up()
                if client.runner:
                    client.runner.cancel()
            clients[0].thread.join(WATCH_SECONDS)
        self._served.close()
        self._catalog.database.close()

    def _listen(self) -> None:
        self._listener.settimeout(WATCH_SECONDS)
        while not self._closing.is_set():
            try:
                self._welcome(self._listener.accept()[0])
            except TimeoutError:
                pass
            except OSError as error:
                log.warning("A connection could not be accepted: %s", error)
                time.sleep(WATCH_SECONDS)
            with self._lock:
                for client in self._clients:
                    self._watch(client)

    def _welcome(self, connection: socket.socket) -> None:
        client = _Client(connection.dup(), time.monotonic() + self._limits.login_seconds)
        client.thread = threading.Thread(target=self._attend, args=(client, Wire(connection)), daemon=True)
        with self._lock:
            # The oldest gives way, so that silent sockets cannot keep real clients out.
            for stranger in [other for other in self._clients if not other.runner][:-STRANGERS]:
                stranger.hang_up()
            self._clients.append(client)
        client.thread.start()

    def _watch(self, client: _Client) -> None:
        now = time.monotonic()
        if not client.runner:
            if now > client.login_by:
                client.hang_up()
        elif (deadline := client.runner.deadline) is not None:
            if now > deadline + GRACE_SECONDS:
                client.hang_up()
                client.runner.let_go()
            if client.has_left():
                client.runner.cancel()
            client.runner.enforce()
        elif now > client.runner.abandoned_at:
            client.hang_up()

    def _attend(self, client: _Client, wire: Wire) -> None:
        try:
            wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            admitted = self._login.admit(wire)
            if isinstance(admitted, CancelRequest):
                self._cancel(admitted.key)
            else:
                self._converse(client, wire, admitted)
        except Refusal as refusal:
            refusal.fatal = True
            with suppress(Disconnected):
                wire.send_error(refusal)
                wire.flush()
        except (Disconnected, OSError, UnicodeError):
            pass
        finally:
            with self._lock:
                self._clients.remove(client)
            wire.socket.close()
            client.handle.close()

    def _converse(self, client: _Client, wire: Wire, parameters: dict[str, str]) -> None:
        served, process_id = self._served, next(self._process_ids) % 2**31
        settings = Settings(
            database=served.name,
            schema=served.schema,
            zone=served.zone,
            process_id=process_id,
            zones=self._catalog.zones,
        )
        settings.start(parameters)
        runner = Runner(served, self._catalog, settings, self._limits.query_seconds)
        with self._lock:
            if sum(other.runner is not None for other in self._clients) >= self._limits.connections:
                message = f"the server has its limit of {self._limits.connections} clients. Try again later."
                raise Refusal(State.TOO_MANY_CLIENTS, message)
            client.runner, client.key = runner, struct.pack("!i", process_id) + secrets.token_bytes(4)
        wire.send(b"K", client.key)
        portals = Portals(runner, settings)
        try:
            Session(wire, portals, self._limits).converse()
        finally:
            portals.disconnect()

    def _cancel(self, key: bytes) -> None:
        for client in list(self._clients):
            if client.runner and secrets.compare_digest(client.key, key):
                client.runner.cancel()
