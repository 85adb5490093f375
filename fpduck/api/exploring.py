"""Explore a table."""

from __future__ import annotations

from collections.abc import Sequence

from fpduck.api.declare import Connection, Names, Options, Relation, Source, call

TEST = ["statistic: The test's statistic.", "p_value: Too small where the rows of a bag are related."]
CLASSES = {"label": "The column that holds each row's class."}


@call(
    planner="explore",
    arguments=CLASSES,
    rows="test",
    columns=[
        "test: 'Pillai', 'Wilks', 'Hotelling-Lawley' or 'Roy'.",
        *TEST,
        "f_value: The F approximation behind the p-value.",
        "df1: Its numerator's degrees of freedom.",
        "df2: Its denominator's.",
        "rows",
        "features",
        "notes",
    ],
    example="FROM fp_manova('history', 'label', ['x1', 'x2', 'x3']);",
)
def manova(
    con: Connection, source: Source, label: str, features: Names | None = None, *, ignore: Names | None = None
) -> Relation:
    """Tests whether the classes' means differ."""


@call(
    planner="explore",
    rows="set of conditions, and test",
    columns=[
        "levels",
        "test: Mardia's two, Henze-Zirkler, Royston or Doornik-Hansen.",
        *TEST,
        "rows",
        "sample_rows: How many of them the test used.",
        "features",
        "notes",
    ],
    example="FROM fp_normality('history', ['q2'], ['x1', 'x2', 'x3']);",
)
def normality(
    con: Connection,
    source: Source,
    factors: Names | None = None,
    features: Names | None = None,
    *,
    seed: int = 0,
    ignore: Names | None = None,
) -> Relation:
    """Tests whether the features are jointly normal under each set of conditions."""


@call(
    planner="explore",
    arguments=CLASSES,
    rows="factor",
    columns=[
        "factor",
        "levels: How many it has.",
        "cramers_v: Cramér's V with the label, from 0 to 1.",
        "theils_u: The share of the label's entropy that the factor explains.",
        "theils_u_reverse: The share of the factor's that the label explains.",
    ],
    example="FROM fp_association('history', 'label', ['q1', 'q2']);",
)
def association(
    con: Connection, source: Source, label: str, factors: Names | None = None, *, ignore: Names | None = None
) -> Relation:
    """Tells how much each factor says about the label."""


@call(
    planner="explore",
    arguments={"coverage": "The share of the rows that the kept levels must hold."},
    rows="factor and level",
    columns=[
        "factor",
        "level: One of its values.",
        "count: Its rows.",
        "cumulative_share: The share of rows that have this level or a commoner one.",
        "kept: Whether it is among the fewest levels that hold `coverage`.",
    ],
    example="FROM fp_pareto('history', ['q1', 'q2']);",
)
def pareto(
    con: Connection,
    source: Source,
    factors: Names | None = None,
    *,
    coverage: float = 0.9,
    ignore: Names | None = None,
) -> Relation:
    """Lists each factor's levels, commonest first."""


@call(
    planner="archetypoids",
    served=False,
    arguments={
        "k": "How many to find.",
        "key": "To choose among rows: the columns that name a row.",
        "bag": "To choose among bags: the columns that name a bag.",
        "options": "A struct of the search's options, such as `kind` and `trim`.",
        "output": "'weights', 'rss_by_k' or 'stability', for another table than the archetypoids.",
    },
    rows="archetypoid",
    columns=[
        "(key): The row's or bag's key.",
        "(features): Its values; for a bag, its means.",
        "rss: What the blends leave unexplained.",
        "archetypoid: Its number. 1 has the largest share.",
        "share: Its mean weight in the blends.",
    ],
    example="FROM fp_archetypoids('history', 3, bag := 'bag', factors := ['q1', 'q2']);",
)
def archetypoids(
    con: Connection,
    source: Source,
    k: int,
    *,
    key: Names | None = None,
    bag: Names | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    options: Options = None,
    output: str | None = None,
) -> Relation:
    """Finds the k real rows or bags of which the others are most nearly blends."""


VARIES_BY = "varies by: 'shared' (nothing), 'class', 'group' or 'both'."


@call(
    planner="simulate",
    arguments={
        "classes": "How many classes.",
        "bags": "How many bags.",
        "seed": "Another seed gives other bags from the same population.",
        "population": "The seed of the means and covariances.",
        "first_bag": "The first bag's number.",
        "levels": "Each factor's number of levels. Every combination of levels is a group.",
        "features": "How many features.",
        "sub_bags": "The mean number per bag, or a list with one per class. Each lies in one group.",
        "rows": "Rows per sub-bag.",
        "class_shares": "A share per class. Equal if not given.",
        "group_shares": "In place of `concentration`: for each class, a share per group.",
        "concentration": "At 0 every class uses all groups alike. At 3 or so, each keeps to a few.",
        "group_distance": "The spacing of the groups' centres.",
        "class_distance": "From a group's centre to each class's mean.",
        "volume": "A covariance's largest eigenvalue, or a list of them.",
        "volume_by": f"What the volume {VARIES_BY}",
        "spectrum": "Its smallest eigenvalue over its largest, or a list of them.",
        "spectrum_by": f"What the spectrum {VARIES_BY}",
        "orientation_by": f"What the covariance's orientation {VARIES_BY}",
    },
    rows="reading",
    columns=[
        "bag: 1, 2, …",
        "label: 'class 1', 'class 2', …",
        "sub_bag: '17/2' is the second sub-bag of bag 17.",
        "(q1, q2, …): The factors.",
        "(x1, x2, …): The features.",
    ],
    example="FROM fp_simulate(bags := 10, classes := 2);",
)
def simulate(
    con: Connection,
    *,
    classes: int = 4,
    bags: int = 600,
    seed: int = 0,
    population: int = 0,
    first_bag: int = 1,
    levels: Sequence[int] = (3, 2),
    features: int = 3,
    sub_bags: int | Sequence[int] = 4,
    rows: int = 12,
    class_shares: Sequence[float] | None = None,
    group_shares: Sequence[Sequence[float]] | None = None,
    concentration: float = 0.0,
    group_distance: float = 10.0,
    class_distance: float = 0.5,
    volume: float | Sequence[float] = 1.0,
    volume_by: str = "shared",
    spectrum: float | Sequence[float] = 0.25,
    spectrum_by: str = "shared",
    orientation_by: str = "both",
) -> Relation:
    """Makes up labelled bags to try things on. The rows are streamed, and the same at each fetch."""
    arguments = {name: value for name, value in locals().items() if name != "con"}
    from fpduck.calls.simulate import simulation_sql

    return con.sql(simulation_sql(arguments))


@call(
    planner=None,
    arguments={
        "output": "Which of the fleet's tables: 'readings' or 'failures'.",
        "engines": "How many engines.",
        "days": "How many days, from 1 January 2020. The default ends on 1 June 2021.",
        "seed": "Another seed gives another fleet.",
    },
    rows="engine and day, or per failure",
    columns=[
        "engine: 'E001', 'E002', …",
        "day: A date. The failures have these two columns only.",
        "regime: 'idle', 'cruise' or 'climb'. It moves every sensor far more than wear does.",
        "exhaust_temp: In °C. It rises with wear.",
        "vibration: In mm/s. So does this.",
        "oil_pressure: In kPa.",
        "fuel_flow: In kg/h.",
    ],
    example="FROM fp_simulate_fleet('readings', engines := 2, days := 3);",
)
def simulate_fleet(
    con: Connection, output: str = "readings", *, engines: int = 80, days: int = 518, seed: int = 0
) -> Relation:
    """Makes up a fleet's daily readings, or its failures, to try things on."""
