"""What is done to a client's SQL before it is parsed: splitting it, and filling in its parameters."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import ClassVar

from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import TokenError
from sqlglot.tokens import Token, TokenType

from fpduck.bi.server.wire import Refusal, State

MOST_PARAMETERS = 65_535
Edit = tuple[Token, Token, str]  # the first and last token, and what takes their place


class _Tokenizer(Postgres.Tokenizer):
    # The stock one swallows all that follows SHOW, FETCH and the like.
    COMMANDS: ClassVar[set[TokenType]] = set()


def statements(sql: str) -> list[str]:
    runs = groupby(_tokens(sql), lambda token: token.token_type == TokenType.SEMICOLON)
    return [sql[run[0].start : run[-1].end + 1] for run in (list(run) for ends, run in runs if not ends)]


def parameter_count(sql: str) -> int:
    count = max((int(number.text) for _, number in _parameters(_tokens(sql))), default=0)
    if count > MOST_PARAMETERS:
        raise Refusal(State.PAST_LIMIT, f"a statement takes at most {MOST_PARAMETERS:,} parameters.")
    return count


def with_parameters(sql: str, constants: Sequence[str], most: int) -> str:
    def edits(tokens: list[Token]) -> Iterator[Edit]:
        size = 0
        for sign, number in _parameters(tokens):
            if not 1 <= int(number.text) <= len(constants):
                raise Refusal(State.NO_OBJECT, f"there is no parameter ${number.text}.")
            value = constants[int(number.text) - 1]
            if (size := size + len(value)) > most:
                raise Refusal(State.PAST_LIMIT, f"the parameters come to more than {most:,} bytes.")
            yield sign, number, f" {value} "

    return _edited(sql, edits)


def for_sqlglot(sql: str) -> str:
    """Without `pg_catalog.`, which hides names from it, and with the alias `select` in quotes."""

    def edits(tokens: list[Token]) -> Iterator[Edit]:
        for token, following in pairwise(tokens):
            named = token.token_type in (TokenType.VAR, TokenType.IDENTIFIER)
            if named and token.text.lower() == "pg_catalog" and following.token_type == TokenType.DOT:
                yield token, following, ""
            elif token.token_type == TokenType.ALIAS and following.token_type == TokenType.SELECT:
                yield following, following, '"select"'

    return _edited(sql, edits)


def _parameters(tokens: list[Token]) -> Iterator[tuple[Token, Token]]:
    for sign, number in pairwise(tokens):
        if sign.token_type == TokenType.PARAMETER and sign.text == "$" and number.text.isdecimal():
            yield sign, number


def _edited(sql: str, edits: Callable[[list[Token]], Iterator[Edit]]) -> str:
    pieces, at = [], 0
    for first, last, text in edits(_tokens(sql)):
        pieces += [sql[at : first.start], text]
        at = last.end + 1
    return "".join([*pieces, sql[at:]])


def _tokens(sql: str) -> list[Token]:
    try:
        return _Tokenizer(dialect="postgres").tokenize(sql)
    except TokenError as error:
        raise Refusal(State.SYNTAX, "a quote or a comment is not closed.") from error
