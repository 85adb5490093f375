"""Reads PostgreSQL's SQL and writes DuckDB's, with sqlglot.

Calls stay as they were written. sqlglot would translate them without knowing their arguments' types.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokens import Token, TokenType

from fpduck.bi.server.tokens import for_sqlglot
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.errors import InputError

Node = exp.Expr
_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM", "POSITION", "OVERLAY")
_LEFT_TO_SQLGLOT = ("JSON_EXTRACT_PATH", "JSON_EXTRACT_PATH_TEXT")


class _Parser(PostgresParser):
    FUNCTIONS: ClassVar = {name: PostgresParser.FUNCTIONS[name] for name in _LEFT_TO_SQLGLOT}
    FUNCTION_PARSERS: ClassVar = {name: PostgresParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX}
    LAMBDAS: ClassVar = {TokenType.FARROW: PostgresParser.LAMBDAS[TokenType.FARROW]}  # -> is JSON's

    def _parse_type(self, parse_interval: bool = True, fallback_to_identifier: bool = False) -> Node | None:
        """`type 'text'` is a cast, and binds more tightly than `::`."""
        start = self._index
        if self._match(TokenType.INTERVAL):
            kind: Node | None = exp.DataType.build("interval")
        else:
            kind = self._parse_types(check_func=True, allow_identifiers=False)
        if isinstance(kind, exp.DataType) and self._match(TokenType.STRING):
            text = self._prev.text
            if kind.is_type("interval") and self._next and self._next.text.upper() == "TO":  # HOUR TO MINUTE
                text = f"0:{text}" if self._curr.text.upper() == "MINUTE" and text.count(":") == 1 else text
                self._advance(3)
            has_unit = self._curr and self._curr.text.upper() in self.dialect.VALID_INTERVAL_UNITS
            if not (has_unit and kind.is_type("interval") and re.fullmatch(r"[-+\d. ]+", text)):
                return self._parse_column_ops(exp.Cast(this=exp.Literal.string(text), to=kind))
        self._retreat(start)
        return super()._parse_type(parse_interval, fallback_to_identifier)

    def _parse_types(self, *arguments: Any, **options: Any) -> Node | None:
        """oid[], which drivers ask for."""
        kind = super()._parse_types(*arguments, **options)
        if isinstance(kind, exp.ObjectIdentifier) and self._match_pair(
            TokenType.L_BRACKET, TokenType.R_BRACKET
        ):
            return exp.DataType(this=exp.DType.ARRAY, expressions=[kind], nested=True)
        return kind

    def _parse_table_sample(self, as_modifier: bool = False) -> exp.TableSample | None:
        """DuckDB's USING SAMPLE counts rows, where TABLESAMPLE counts percent."""
        self.dialect.TABLESAMPLE_SIZE_IS_PERCENT = not as_modifier
        return super()._parse_table_sample(as_modifier)

    def _parse_lambda(self, alias: bool = False) -> Node | None:
        """DuckDB's `lambda x: …`."""
        start = self._index
        if self._match_text_seq("LAMBDA"):
            names = self._parse_csv(self._parse_lambda_arg)
            if names and self._match(TokenType.COLON):
                body = self._replace_lambda(self._parse_assignment(), names)
                return exp.Lambda(this=body, expressions=names, colon=True)
            self._retreat(start)
        return super()._parse_lambda(alias)


class _Generator(DuckDBGenerator):
    MULTI_ARG_DISTINCT = True  # string_agg(DISTINCT x, ',') has two arguments, not a pair

    def ordered_sql(self, node: exp.Ordered) -> str:
        """In full, so that the owner's default_order and default_null_order change nothing."""
        direction = "DESC" if node.args.get("desc") else "ASC"
        nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
        return f"{self.sql(node, 'this')} {direction} NULLS {nulls}"

    def withingroup_sql(self, node: exp.WithinGroup) -> str:
        return f"{self.sql(node, 'this')} WITHIN GROUP ({self.sql(node, 'expression').strip()})"


def check_sqlglot() -> None:
    try:
        _Parser(dialect=Postgres())
    except TypeError:
        raise InputError(
            "the server extends sqlglot's parser, which sqlglotc forbids. Run: pip uninstall sqlglotc"
        ) from None


def parse(sql: str) -> Node:
    sql, dialect = for_sqlglot(sql), Postgres()
    try:
        (tree,) = _Parser(dialect=dialect).parse(list(_with_integer_division(dialect.tokenize(sql))), sql)
    except SqlglotError as error:
        near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else sql[:20]
        raise _unreadable(near) from error
    if not isinstance(tree, exp.Query | exp.Values):
        raise _unreadable(sql[:20])
    return tree


def duckdb_sql(node: Node) -> str:
    options: dict[str, Any] = {"comments": False, "unsupported_level": ErrorLevel.RAISE}
    try:
        return str(_Generator(dialect="duckdb", normalize_functions=False, **options).generate(node))
    except SqlglotError as error:
        raise Refusal(State.UNSUPPORTED, f"this query has no equal in DuckDB: {error}") from error


def call_name(node: Node | None) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _with_integer_division(tokens: list[Token]) -> Iterator[Token]:
    """DuckDB's //, as one token."""
    for is_slash, run in groupby(tokens, lambda token: token.token_type == TokenType.SLASH):
        found = list(run)
        if is_slash and len(found) == 2:
            found.pop()
            found[0].token_type = TokenType.DIV
        yield from found


def _unreadable(near: str) -> Refusal:
    return Refusal(
        State.SYNTAX,
        f"the query cannot be read as PostgreSQL's SQL, near \"{near}\". Keep DuckDB's own syntax in a view.",
    )
