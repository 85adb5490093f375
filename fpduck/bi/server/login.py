"""From a new socket to a known user: TLS, the startup message, and SCRAM-SHA-256 (RFC 7677)."""

import os
import ssl
import struct
from dataclasses import dataclass

from fpduck.bi.server.limits import LOGIN_MESSAGE_BYTES
from fpduck.bi.server.wire import Disconnected, Fields, Refusal, State, Wire, malformed, strings
from fpduck.core.errors import InputError, missing_extra

try:
    from scramp import ScramException, ScramMechanism
except ImportError as error:
    raise missing_extra("The server", "serve") from error

USER = "fpduck"
MECHANISM = "SCRAM-SHA-256"
CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104
ACCEPTED, SASL_OFFER, SASL_CONTINUE, SASL_FINAL = (struct.pack("!i", code) for code in (0, 10, 11, 12))

File = str | os.PathLike[str]


@dataclass(frozen=True)
class CancelRequest:
    key: bytes


def tls_context(certificate: File, key: File | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"cannot use the certificate '{certificate}' ({error.strerror}). "
            "Give a PEM certificate and its PEM key, with no passphrase."
        ) from error
    return context


class Login:
    def __init__(self, password: str, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._scram = ScramMechanism(MECHANISM)
        try:
            self._verifier = self._scram.make_auth_info(password, iteration_count=4096)
        except ScramException as error:
            raise InputError("the password has a character that SCRAM forbids. Choose another.") from error

    def admit(self, wire: Wire) -> dict[str, str] | CancelRequest:
        """The startup parameters of a client that has proved the password, or a request to cancel."""
        version, fields = self._negotiate(wire)
        if version == CANCEL_REQUEST:
            return CancelRequest(fields.rest())
        if version >> 16 != 3:
            raise Refusal(State.UNSUPPORTED, "the server speaks version 3 of the PostgreSQL protocol.")
        if self._tls and not isinstance(wire.socket, ssl.SSLSocket):
            raise Refusal(State.NOT_AUTHORIZED, "this server needs TLS. Connect with sslmode=require.")
        parameters = {name: fields.string() for name in iter(fields.string, "")}
        extensions = [name for name in parameters if name.startswith("_pq_.")]
        if version & 0xFFFF or extensions:
            wire.send(b"v", struct.pack("!ii", 3 << 16, len(extensions)) + strings(*extensions))
        self._authenticate(wire, parameters.get("user"))
        return parameters

    def _negotiate(self, wire: Wire) -> tuple[int, Fields]:
        open_requests = {TLS_REQUEST, GSS_REQUEST}
        while True:
            fields = wire.receive_body(LOGIN_MESSAGE_BYTES)
            code = fields.number("i")
            if code not in open_requests:
                return code, fields
            open_requests.remove(code)
            tls = self._tls if code == TLS_REQUEST else None
            wire.write(b"S" if tls else b"N")
            wire.flush()
            if tls:
                try:
                    wire.socket = tls.wrap_socket(wire.socket, server_side=True)
                except OSError as error:
                    raise Disconnected from error

    def _authenticate(self, wire: Wire, user: str | None) -> None:
        refusal = Refusal(State.BAD_PASSWORD, f"password authentication failed. The user is '{USER}'.")
        exchange = self._scram.make_server(lambda _: self._verifier)
        try:
            first = _ask(wire, SASL_OFFER + strings(MECHANISM, ""))
            if first.string() != MECHANISM:
                raise refusal
            # libpq leaves the name empty, which scramp refuses. The proof covers the text as it was sent.
            greeting = (first.value() or b"").decode()
            exchange.set_client_first(greeting.replace(",n=,", f",n={USER},", 1))
            exchange.client_first_bare = greeting.split(",", 2)[2]
            final = _ask(wire, SASL_CONTINUE + exchange.get_server_first().encode())
            exchange.set_client_final(final.rest().decode())
        except (ScramException, ValueError, LookupError) as error:
            raise refusal from error
        if user != USER:
            raise refusal
        wire.send(b"R", SASL_FINAL + exchange.get_server_final().encode())
        wire.send(b"R", ACCEPTED)


def _ask(wire: Wire, question: bytes) -> Fields:
    wire.send(b"R", question)
    wire.flush()
    kind, fields = wire.receive(LOGIN_MESSAGE_BYTES)
    if kind != b"p":
        raise malformed("a password was expected")
    return fields
