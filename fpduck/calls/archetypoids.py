"""fp_archetypoids."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.cells.data import Data
from fpduck.cells.keys import SEPARATOR
from fpduck.core.arrays import Array, Column, take, to_arrow
from fpduck.core.errors import InputError, nearest
from fpduck.core.options import COMMON, Option, Options, resolve
from fpduck.queries.answer import without_clashes
from fpduck.schema.inference import steady_columns
from fpduck.schema.kinds import find
from fpduck.schema.reading import Reading, describe_bag
from fpduck.schema.roles import Scan, assign
from fpduck.stats.archetypoids import OPTIONS, Search, check_k
from fpduck.stats.archetypoids.dissimilarities import embed, matrix_of
from fpduck.stats.archetypoids.objects import Objects, of_bags, of_rows

READING_OPTIONS = {
    "input": Option("features", str, ("features", "dissimilarities")),
    "embedding": Option("auto", str, ("auto", "mds", "hplot")),
    "exact_levels": COMMON["exact_levels"],
}
KEY = "the key's type"
OUTPUTS = {
    "archetypoids": {"rss": "DOUBLE", "archetypoid": "INTEGER", "share": "DOUBLE"},
    "weights": {"archetypoid": "INTEGER", "archetypoid_key": KEY, "weight": "DOUBLE", "residual": "DOUBLE"},
    "rss_by_k": {"k": "INTEGER", "rss": "DOUBLE"},
    "stability": {"times": "BIGINT", "runs": "BIGINT", "share": "DOUBLE"},
}
Lines = tuple[Array, dict[str, Column]]  # each line's place among the keys, or -1; and the other columns


def archetypoids(request: Request) -> Plan:
    if (k := request.whole("k", low=1)) is None:
        raise InputError("fp_archetypoids needs k, the number to find, not NULL.")
    check_k(k)
    options = resolve(request.arguments.get("options"), OPTIONS | READING_OPTIONS)
    output = "archetypoids" if request.arguments.get("output") is None else request.text("output").lower()
    if output not in OUTPUTS:
        raise InputError(f"there is no output '{output}'. {nearest(output, OUTPUTS)}")
    if output == "stability" and options["kind"] == "archetypes":
        raise InputError(
            "stability counts real rows, and archetypes are mixtures. Leave out the option kind."
        )
    scan, is_matrix = _scan(request, options), options["input"] == "dissimilarities"
    types = [scan.type_of(name) for name in (*scan.roles.bag, *(scan.roles.factors if is_matrix else ()))]
    key_type = types[0] if len(scan.roles.bag) == 1 and len(set(types)) == 1 else "VARCHAR"
    columns = {name: key_type if kind == KEY else kind for name, kind in OUTPUTS[output].items()}
    features = scan.roles.features if output == "archetypoids" and not is_matrix else ()
    shown = dict(zip(without_clashes(features, list(columns)), map(scan.features.index, features)))
    columns = dict.fromkeys(shown, "DOUBLE") | columns | ({"embedding": "VARCHAR"} if is_matrix else {})
    # In a table of pairs an object may be in the second column only, where BAG could not find its key.
    key = without_clashes(scan.roles.bag, list(columns))[0] if is_matrix else BAG
    if output != "rss_by_k":
        columns = {key: key_type if is_matrix else "BIGINT"} | columns

    def run(reading: Reading) -> Result:
        objects, keys, embedding = _objects(reading, scan, options)
        search = Search(objects, k, options)
        writers: Mapping[str, Callable[[], Lines]] = {
            "archetypoids": lambda: _vertices(search, shown),
            "weights": lambda: _weights(search, keys),
            "rss_by_k": lambda: (np.full(k, -1), {"k": np.arange(1, k + 1), "rss": search.rss_by_k()}),
            "stability": lambda: _stability(search),
        }
        at, result = writers[output]()
        result[key] = take(keys, at) if is_matrix else at
        if is_matrix:
            result["embedding"] = take([embedding], np.zeros(len(at), np.int64))
        return {name: result[name] for name in columns}

    return Plan(columns, run, scan)


def _scan(request: Request, options: Options) -> Scan:
    arguments = request.arguments
    key, is_matrix = find(arguments.get("key"), request.columns, "key"), options["input"] == "dissimilarities"
    if bool(key) == bool(arguments.get("bag")):
        raise InputError(
            "fp_archetypoids needs either key := 'column', to choose rows, or bag := 'column', for bags."
        )
    if key and arguments.get("factors"):
        raise InputError(
            "factors are the conditions of a bag's rows. Use bag in place of key, or leave them out."
        )
    if is_matrix and len(key) not in (1, 2):
        raise InputError(
            "dissimilarities need key := ['from', 'to'] for pairs, or key := 'column' for a matrix."
        )
    if options["embedding"] != "auto" and not is_matrix:
        raise InputError("the option embedding is for dissimilarities. Add 'input': 'dissimilarities'.")
    if key:
        first, second = (key[:1], key[1:]) if is_matrix else (key, ())
        scan = assign({**arguments, "bag": first, "factors": second}, request.columns)
        scan = replace(scan, needs=("rows",), exact_levels=True)
    else:
        scan = replace(assign(arguments, request.columns), exact_levels=options["exact_levels"])
    if not scan.features:
        raise InputError("there is no feature to compare by. List numeric columns in features.")
    if is_matrix and len(key) == 2 and len(scan.features) > 1:
        raise InputError("a table of pairs has one column of dissimilarities. Name it in features.")
    return replace(scan, call=request.call)


def _objects(reading: Reading, scan: Scan, options: Options) -> tuple[Objects, pa.Array, str | None]:
    """The objects, the keys that their `index` points into, and how dissimilarities were embedded."""
    data = reading.data
    if data.bags == 0:
        raise InputError(
            f'the source has no rows with a "{scan.roles.bag[0]}" to choose from. Check its filter.'
        )
    if options["input"] == "dissimilarities":
        names, matrix = matrix_of(data)
        points, embedding = embed(matrix, options["embedding"])
        return Objects(np.arange(len(names)), points, np.ones(len(names)), points), to_arrow(names), embedding
    if not data.measured().any():
        raise InputError("every value of every feature is missing. List columns with numbers in features.")
    if data.rows is None:
        return of_bags(_under_conditions(data, scan)), data.key, None
    rows = (
        data.rows.take(np.argsort(data.rows.cell))
        if len(data.rows.cell) == data.bags
        else data.rows.canonical()
    )
    if len(rows.cell) > data.bags:
        culprit = describe_bag(scan.roles, data.key[rows.cell[np.argmin(np.diff(rows.cell))]].as_py())
        raise InputError(
            f"{culprit} has several rows, so it is no key. Use bag in place of key, or add a column."
        )
    return of_rows(rows.x, rows.weight), data.key, None


def _under_conditions(data: Data, scan: Scan) -> Data:
    """What never changes within a bag describes it, as a label does, and is no condition to allow for."""
    factors = data.vocabulary.factors
    steady = np.isin(factors, list(steady_columns(data))) & data.codes.any(axis=0)
    if steady.any() and "factors" not in scan.inferred:
        raise InputError(
            f'"{factors[steady.argmax()]}" never changes within a bag, so allowing for it would hide how the '
            "bags differ. Leave it out of factors, or filter the source to one of its levels."
        )
    return replace(data, codes=data.codes * ~steady)


def _vertices(search: Search, features: Mapping[str, int]) -> Lines:
    best, k = search.extremes(), search.k
    order = np.argsort(best.index, kind="stable")
    values = {name: best.values[order, at] for name, at in features.items()}
    own = {"rss": np.full(k, best.rss), "archetypoid": order + 1, "share": best.shares[order]}
    return best.index[order], {**values, **own}


def _weights(search: Search, keys: pa.Array) -> Lines:
    best, k = search.extremes(), search.k
    vertex = np.tile(np.arange(k), len(best.weights))
    return np.repeat(best.objects.index, k), {
        "archetypoid": vertex + 1,
        "archetypoid_key": take(pc.replace_substring(take(keys, best.index), SEPARATOR, ", "), vertex),
        "weight": best.weights.ravel(),
        "residual": np.repeat(best.residuals, k),
    }


def _stability(search: Search) -> Lines:
    times, runs = search.stability()
    ever = np.flatnonzero(times)
    counts = {"times": times[ever], "runs": np.full(len(ever), runs), "share": times[ever] / runs}
    return search.objects.index[ever], {**counts}
