"""What goes into a snapshot, and what must stay out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from fpduck.calls import CALLS, writes
from fpduck.core.errors import PREFIX, InputError, nearest
from fpduck.core.sql import literal, quote
from fpduck.store.catalogue import Store
from fpduck.store.stored import Stored

_OUR_CALL = re.compile(r"\b(__)?fp_\w+\"?(\(| does not exist)", re.IGNORECASE)
_WRITING_CALL = re.compile(rf"\bfp_({'|'.join(filter(writes, CALLS))})\"?(\(| does not exist)", re.IGNORECASE)
_MODEL_TABLE = re.compile(r'"Table":\s*"[^\n]*fp\\?"?\.[^\n]*/\d+/\w+')


@dataclass(frozen=True)
class Item:
    schema: str
    name: str
    query: str | None  # None if it is held back
    why: str

    @property
    def shown(self) -> str:
        return _shown(self.schema, self.name)


@dataclass(frozen=True)
class _Relation:
    database: str
    schema: str
    name: str
    definition: str | None  # a view's

    @property
    def shown(self) -> str:
        return _shown(self.schema, self.name)

    @property
    def query(self) -> str:
        return f"SELECT * FROM {quote(self.database, self.schema, self.name)}"


def choose(cursor: Cursor, store: Store, include: Sequence[str]) -> list[Item]:
    models = [store.load(record["model"]) for record in store.records() if record["is_current"]]
    relations = _relations(cursor, store.database)
    included = {_named(name, relations) for name in include}
    items = []
    with _stock(cursor, store.database) as stock:
        for relation in relations:
            if relation.schema != "fp" or relation in included:
                items.append(_item(cursor, stock, relation, models, relation in included))
    return [*filter(None, items), *_about(models)]


def _item(
    cursor: Cursor, stock: Cursor, relation: _Relation, models: Sequence[Stored], asked: bool
) -> Item | None:
    def held_back(cause: str) -> Item:
        if asked:
            raise InputError(f"'{relation.shown}' {cause}, so it cannot be published. Do not include it.")
        return Item(relation.schema, relation.name, None, f"left out: it {cause}")

    if relation.schema == "fp":
        return held_back("is in the schema where models are stored")
    columns, stock_failure = _columns(stock, relation)
    needs_fpduck = False
    if stock_failure:
        clues = f"{relation.definition} {stock_failure}"
        if _WRITING_CALL.search(clues):
            return held_back("calls a function that writes")
        columns, failure = _columns(cursor, relation)
        if failure and (asked or _OUR_CALL.search(clues)):
            raise InputError(f"the view '{relation.shown}' fails, so nothing was published. {failure}")
        needs_fpduck = not failure
    if not (asked or needs_fpduck or "model_version" in columns):
        return None
    if relation.definition and _reads_a_model(cursor, relation):
        return held_back("reads a model's stored tables")
    if not asked and any(_could_train(model, columns) for model in models):
        return held_back("has a model's label and features, like training rows; include it by name")
    if not asked and any(_holds_windows(model, columns) for model in models):
        return held_back("holds windows of raw readings; include it by name")
    why = "included" if asked else "a view that needs fpduck" if needs_fpduck else "verdicts"
    return Item(relation.schema, relation.name, relation.query, why)


def _about(models: Sequence[Stored]) -> list[Item]:
    # Labels differ in type from model to model, so the classes become text.
    fingerprints = [
        f"""SELECT {literal(model.name)}, {model.version}, class::VARCHAR,
                levels, feature, bags, "rows", mean, sd
            FROM fp_fingerprints({literal(model.name)})"""
        for model in models
        if model.method.keeps_data
    ]
    shape = """SELECT '' AS model, 0 AS model_version, '' AS class, '' AS levels, '' AS feature,
        0::BIGINT AS bags, 0::BIGINT AS "rows", 0e0 AS mean, 0e0 AS sd WHERE false"""
    now = literal(datetime.now(UTC).replace(tzinfo=None))
    return [
        Item("fp", "models", "SELECT * FROM fp_models()", "the current models"),
        Item("fp", "fingerprints", " UNION ALL ".join([shape, *fingerprints]), "their fingerprints"),
        Item("fp", "published", f"SELECT {now}::TIMESTAMP AS published_at", "the time, in UTC"),
    ]


def _relations(cursor: Cursor, database: str) -> list[_Relation]:
    here = f"database_name = {literal(database)} AND NOT internal"
    listing = f"""
        SELECT schema_name, table_name, NULL FROM duckdb_tables() WHERE {here}
        UNION ALL SELECT schema_name, view_name, sql FROM duckdb_views() WHERE {here} ORDER BY 1, 2"""
    return [_Relation(database, *row) for row in cursor.execute(listing).fetchall()]


def _named(name: str, relations: Sequence[_Relation]) -> _Relation:
    wanted = {name.lower(), name.lower().replace('"', "")}
    for relation in relations:
        qualified = f"{relation.schema}.{relation.name}"
        if wanted & {
            spelling.lower() for spelling in (relation.shown, qualified, f"{relation.database}.{qualified}")
        }:
            return relation
    known = [relation.shown for relation in relations if relation.schema != "fp"]
    raise InputError(f"there is no stored table or view '{name}' to include. {nearest(name, known)}")


def _stock(cursor: Cursor, database: str) -> Cursor:
    """A cursor on which a view fails to bind if it needs fpduck: a new one has no macros."""
    stock = cursor.cursor()
    stock.execute(f"USE {quote(database, 'main')}")
    return stock


def _columns(cursor: Cursor, relation: _Relation) -> tuple[set[str], str]:
    """Its columns in lower case, or why it does not bind."""
    try:
        return {row[0].lower() for row in cursor.execute(f"DESCRIBE {relation.query}").fetchall()}, ""
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        return set(), str(error).splitlines()[0].rpartition(PREFIX)[2]


def _reads_a_model(cursor: Cursor, view: _Relation) -> bool:
    """The plan shows every table that is scanned, through other views and macros too."""
    plan = cursor.execute(f"EXPLAIN (FORMAT json) {view.query}").fetchall()[0][1]
    return bool(_MODEL_TABLE.search(plan))


def _could_train(model: Stored, columns: set[str]) -> bool:
    roles = model.roles
    needed = [*(roles.features or roles.factors), *filter(None, [roles.label])]
    return {name.lower() for name in needed} <= columns


def _holds_windows(model: Stored, columns: set[str]) -> bool:
    """The windows that a model scores have no label, but are raw rows all the same."""
    needed = [*(model.roles.features or model.roles.factors), "as_of"]
    return "model_version" not in columns and {name.lower() for name in needed} <= columns


def _shown(schema: str, name: str) -> str:
    return name if schema == "main" else f"{schema}.{name}"
