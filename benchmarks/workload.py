"""Large synthetic tables, and the floor that timings are stated against."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    levels: tuple[int, ...]
    bags: int
    classes: int = 4
    missing: float = 0.0
    is_sorted: bool = False
    parquet: bool = False

    @property
    def roles(self):
        factors = [f"q{at}" for at in range(len(self.levels))]
        return {
            "bag": "bag",
            "label": "label",
            "factors": factors,
            "features": [f"x{at}" for at in range(self.features)],
        }


PLANTS = Shape(5_000_000, 10, (5, 5, 2, 2, 2), 2_000)
SHAPES = {
    "plants": PLANTS,
    "wide": Shape(500_000, 60, (3, 2), 500),
    "many_bags": Shape(2_000_000, 6, (4, 3), 100_000),
    "sparse": Shape(2_000_000, 10, (5, 39, 9, 10, 21), 2_000, classes=20),
}
TIMED = replace(PLANTS, rows=3_000_000)
_BASE = replace(PLANTS, rows=2_000_000)
# One thing changed at a time, to find cliffs between the four shapes.
VARIED = {
    "base": _BASE,
    "sorted": replace(_BASE, is_sorted=True),
    "5% NULLs": replace(_BASE, missing=0.05),
    "parquet": replace(_BASE, parquet=True),
    "1 feature": replace(_BASE, features=1),
    "25 features": replace(_BASE, features=25),
    "no factors": replace(_BASE, levels=()),
    "12 factors": replace(_BASE, levels=(3,) * 12),
    "1,000 levels": replace(_BASE, levels=(1000, 2)),
    "50 classes": replace(_BASE, classes=50),
    "50 bags": replace(_BASE, bags=50),
    "20,000 bags": replace(_BASE, bags=20_000),
}


def create(con, table, shape, folder=None):
    """Up to eight lines per bag, each with its own levels (a few are common) and its own offsets."""

    def draw(*keys):
        return f"(hash(concat_ws(':', {', '.join(map(str, keys))})) / 2 ** 64)"

    lines = max(1, min(8, shape.rows // shape.bags // 10))
    factors, features = shape.roles["factors"], shape.roles["features"]
    levels = [
        f"'level ' || trunc({n} * {draw('bag', 'line', at)} ** 3)::INT AS q{at}"
        for at, n in enumerate(shape.levels)
    ]
    centres = [
        f"100 + 8 * {draw(*factors, at)} + 0.3 * {draw(*factors[:1], 'label', at)}"
        f" + 0.5 * {draw('bag', 'line', at, 0)}"
        for at in range(shape.features)
    ]
    values = [f"centre[{at + 1}] + common + random() + random() + random()" for at in range(shape.features)]
    if shape.missing:
        values = [f"CASE WHEN random() >= {shape.missing} THEN {value} END" for value in values]
    rows = f"""
        WITH lines AS (
            SELECT {", ".join(["bag", "line", f"'class ' || bag % {shape.classes} AS label", *levels])}
            FROM range({shape.bags}) bags(bag), range({lines}) lines(line)),
        centred AS (SELECT *, bag * {lines} + line AS id, [{", ".join(centres)}] AS centre FROM lines),
        picks AS (
            SELECT (hash(range) % {shape.bags * lines})::BIGINT AS id, random() AS common
            FROM range({shape.rows}))
        SELECT {", ".join(["bag", "label", *factors, *map("{} AS {}".format, values, features)])}
        FROM picks JOIN centred USING (id) {"ORDER BY id" * shape.is_sorted}"""
    con.execute("SELECT setseed(0)").fetchall()
    if shape.parquet:
        path = f"{folder}/{table}.parquet"
        con.execute(f"COPY ({rows}) TO '{path}'; CREATE OR REPLACE VIEW {table} AS FROM '{path}'")
    else:
        con.execute(f"CREATE OR REPLACE TABLE {table} AS {rows}")


def floor_query(table, roles):
    """The mean of every feature per cell: one pass that reads the same columns and finds the same cells."""
    keys = ", ".join(f'"{name}"' for name in [roles["bag"], *roles["factors"]])
    means = ", ".join(f'avg("{name}") AS mean_{at}' for at, name in enumerate(roles["features"]))
    return f"SELECT count(*), sum(COLUMNS('^mean_')) FROM (SELECT {keys}, {means} FROM {table} GROUP BY ALL)"
