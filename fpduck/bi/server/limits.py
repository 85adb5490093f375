"""What one server allows its clients."""

from dataclasses import dataclass

from fpduck.core.errors import InputError

LOGIN_MESSAGE_BYTES = 10_000
STATEMENTS = 1_000  # prepared, for each client
STATEMENT_MESSAGES = 16  # together they may be as long as this many messages
OPEN_RESULTS = 16  # for each client
SET_ASIDE_BYTES = 1 << 30  # of a cursor's rows, on disk, while another query uses its snapshot


@dataclass(frozen=True)
class Limits:
    connections: int
    query_seconds: float
    message_bytes: int
    login_seconds: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < 2**31:
                raise InputError(f"the limit on {name.replace('_', ' ')} is {value}. Give a positive number.")
