"""Serve a database, read-only, to BI tools that speak the PostgreSQL protocol."""

import argparse
import signal
import sys
from contextlib import suppress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The user is fpduck. The password is FPDUCK_PASSWORD, or else one is made and printed."
    option = parser.add_argument
    option(
        "database", metavar="DATABASE", help="a DuckDB file; it is followed as it changes, and never locked"
    )
    option("--host", help="the address to listen on (127.0.0.1); any but loopback needs --certificate")
    option("--port", type=int, help="the port to listen on (5433); 0 takes a free one")
    option("--certificate", metavar="FILE", help="a PEM certificate; clients must then use TLS")
    option("--key", metavar="FILE", help="its PEM key, unless the certificate's file holds it")
    option("--max-connections", type=int, metavar="N", help="clients at once (64)")
    option("--max-query-seconds", type=float, metavar="N", help="time for one query (300)")
    option("--max-message-bytes", type=int, metavar="N", help="length of one message from a client (1048576)")


def run(arguments: argparse.Namespace) -> None:
    from fpduck.bi.server import serve

    names = (
        "host",
        "port",
        "certificate",
        "key",
        "max_connections",
        "max_query_seconds",
        "max_message_bytes",
    )
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    # A service manager's stop must remove the private copy, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serve(arguments.database, **given) as server, suppress(KeyboardInterrupt):
        where = f"on {server.host} port {server.port}"
        print(
            f"Serving '{server.database}' {where} to the user {server.user}. Ctrl-C stops.", file=sys.stderr
        )
        server.wait()
