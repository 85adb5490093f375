"""A read-only server that speaks the PostgreSQL protocol, for BI tools.

listener → login → session (messages) → portals → runner → results → dialect → guard → rows
"""

import ipaddress
import os
import secrets
import socket
import sys
from contextlib import ExitStack

import duckdb

from fpduck.bi.server.database import Database
from fpduck.bi.server.dialect.parsing import check_sqlglot
from fpduck.bi.server.followed_file import FollowedFile
from fpduck.bi.server.limits import Limits
from fpduck.bi.server.listener import Server
from fpduck.bi.server.login import File, Login, tls_context
from fpduck.bi.server.runner import Served
from fpduck.core.errors import InputError
from fpduck.core.sql import quote

__all__ = ["Server", "serve"]


def serve(
    con_or_path: duckdb.DuckDBPyConnection | File,
    *,
    host: str = "127.0.0.1",
    port: int = 5433,
    password: str | None = None,
    certificate: File | None = None,
    key: File | None = None,
    max_connections: int = 64,
    max_query_seconds: float = 300,
    max_message_bytes: int = 1 << 20,
    max_login_seconds: float = 10,
) -> Server:
    """Starts serving a connection's current database, or a file, in the background.

    The user is `fpduck`. The password is FPDUCK_PASSWORD unless given, or else is made up and printed.
    Any host but loopback needs a certificate, and with one every client must use TLS. Port 0 is any free one.
    """
    check_sqlglot()
    limits = Limits(max_connections, max_query_seconds, max_message_bytes, max_login_seconds)
    if key and not certificate:
        raise InputError("a key was given without its certificate. Give both.")
    if password == "":
        raise InputError("the password is empty. Give one, or leave it out to have one made.")
    chosen = password or os.environ.get("FPDUCK_PASSWORD")
    password = chosen or secrets.token_hex(16)
    login = Login(password, tls_context(certificate, key) if certificate else None)
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(_listening(host, port, has_tls=bool(certificate)))
        served = _opened(con_or_path)
        on_failure.callback(served.close)
        server = Server(listener, served, login, password, limits)
        on_failure.pop_all()
    if not chosen:
        print(f"Password for the user {server.user}: {password}", file=sys.stderr, flush=True)
    return server


def _listening(host: str, port: int, *, has_tls: bool) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise InputError(f"there is no port {port}. Choose one from 1 to 65535.")
    try:
        # IPv4 first: more clients try it for "localhost".
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not has_tls and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"'{host}' is open to other machines, so it needs TLS. Give a certificate and its key."
            )
        return socket.create_server(address, family=family, backlog=128)
    except OSError as error:
        cause = str(error.strerror).split(" (while")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {cause}. Choose another host or port."
        ) from None


def _opened(con_or_path: duckdb.DuckDBPyConnection | File) -> Served:
    if isinstance(con_or_path, str | os.PathLike):
        return FollowedFile(con_or_path)
    if not isinstance(con_or_path, duckdb.DuckDBPyConnection):
        raise InputError("serve takes a DuckDB connection or the path of a database file.")
    current = con_or_path.execute("SELECT current_database(), current_schema()").fetchall()[0]
    return Database(con_or_path.cursor().execute(f"USE {quote(*current)}"))
