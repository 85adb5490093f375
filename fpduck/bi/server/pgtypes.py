"""PostgreSQL's types, and which of them each DuckDB type is shown as."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PgType:
    oid: int
    name: str
    sql_name: str
    size: int
    category: str
    array_oid: int = 0
    element: "PgType | None" = None

    @property
    def array(self) -> "PgType":
        return PgType(self.array_oid, f"_{self.name}", f"{self.sql_name}[]", -1, "A", element=self)


_SCALARS = [
    PgType(16, "bool", "boolean", 1, "B", 1000),
    PgType(17, "bytea", "bytea", -1, "U", 1001),
    PgType(18, "char", '"char"', 1, "Z", 1002),
    PgType(19, "name", "name", 64, "S", 1003),
    PgType(20, "int8", "bigint", 8, "N", 1016),
    PgType(21, "int2", "smallint", 2, "N", 1005),
    PgType(22, "int2vector", "int2vector", -1, "U", 1006),
    PgType(23, "int4", "integer", 4, "N", 1007),
    PgType(25, "text", "text", -1, "S", 1009),
    PgType(26, "oid", "oid", 4, "N", 1028),
    PgType(114, "json", "json", -1, "U", 199),
    PgType(700, "float4", "real", 4, "N", 1021),
    PgType(701, "float8", "double precision", 8, "N", 1022),
    PgType(1042, "bpchar", "character", -1, "S", 1014),
    PgType(1043, "varchar", "character varying", -1, "S", 1015),
    PgType(1082, "date", "date", 4, "D", 1182),
    PgType(1083, "time", "time without time zone", 8, "D", 1183),
    PgType(1114, "timestamp", "timestamp without time zone", 8, "D", 1115),
    PgType(1184, "timestamptz", "timestamp with time zone", 8, "D", 1185),
    PgType(1186, "interval", "interval", 16, "T", 1187),
    PgType(1700, "numeric", "numeric", -1, "N", 1231),
    PgType(2950, "uuid", "uuid", 16, "U", 2951),
]
BY_NAME = {kind.name: kind for scalar in _SCALARS for kind in (scalar, scalar.array)}
BY_OID = {kind.oid: kind for kind in BY_NAME.values()}
TEXT, JSON = BY_NAME["text"], BY_NAME["json"]

# An unsigned integer goes to the next wider type. A type that is not named here is sent as text.
_DUCKDB_TYPES = {
    "bool": ["boolean"],
    "bytea": ["blob"],
    "int2": ["tinyint", "utinyint", "smallint"],
    "int4": ["usmallint", "integer"],
    "int8": ["uinteger", "bigint"],
    "numeric": ["ubigint", "hugeint", "uhugeint", "bignum", "decimal"],
    "float4": ["float"],
    "float8": ["double"],
    "date": ["date"],
    "time": ["time", "time_ns"],
    "timestamp": ["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"],
    "timestamptz": ["timestamp with time zone"],
    "interval": ["interval"],
    "uuid": ["uuid"],
    "json": ["struct", "tuple", "map", "union", "variant"],
}
_BY_DUCKDB_ID = {duck: BY_NAME[name] for name, ducks in _DUCKDB_TYPES.items() for duck in ducks}
# Lists that count from 0, and are written as `1 2`.
_VECTORS = ("indkey", "indoption", "indclass", "indcollation", "proargtypes")
_CHARACTERS = ("typtype", "typcategory", "typdelim", "relkind", "relpersistence", "contype", "prokind")


@dataclass(frozen=True)
class Column:
    name: str
    type: PgType
    modifier: int = -1
    written: str = "$value"  # SQL that makes the type's text, where DuckDB holds it as something else


def columns_of(relation: Any) -> list[Column]:
    return [
        Column(name, _shown_as(kind), _modifier(kind)) for name, kind in zip(relation.columns, relation.types)
    ]


def catalog_type(column: str, shown_as: str) -> str:
    """The type of a column of pg_catalog. Drivers that read binary values depend on it."""
    if column in _VECTORS:
        return "int2vector"
    if column in ("typinput", "typoutput", "typreceive", "typsend"):
        return "regproc"
    if column in _CHARACTERS:
        return "char"
    is_count = column.startswith(("n_", "seq")) and not column.endswith("id")
    return shown_as if is_count else {"int8": "oid", "_int8": "_oid"}.get(shown_as, shown_as)


def _shown_as(kind: Any) -> PgType:
    if kind.id in ("list", "array"):
        element = _shown_as(kind.children[0][1])
        # PostgreSQL has no ragged arrays.
        return JSON if element.element or element == JSON else element.array
    return JSON if str(kind) == "JSON" else _BY_DUCKDB_ID.get(kind.id, TEXT)


def _modifier(kind: Any) -> int:
    if kind.id != "decimal":
        return -1
    digits = dict(kind.children)
    return (digits["precision"] << 16 | digits["scale"]) + 4
