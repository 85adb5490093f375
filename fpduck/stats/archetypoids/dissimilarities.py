"""A table of dissimilarities as a matrix, and the matrix as points."""

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.errors import InputError, nearest
from fpduck.core.limits import require_memory
from fpduck.core.sql import literal
from fpduck.schema.levels import sort_key

KEPT_FIT = 0.99  # the last hundredth of the fit takes many axes, and hardly moves a point
MOST_NEGATIVE = 0.1  # of the eigenvalues' mass, for a matrix to pass as Euclidean


def matrix_of(data: Data) -> tuple[list[str], Array]:
    """The objects' names and their matrix. A pair that is given one way round holds both ways.

    A bag is the first of a pair. The second is the one factor's level, or else a feature's name.
    """
    assert data.rows is not None
    rows, words, firsts = data.rows, data.vocabulary, data.key.to_pylist()
    seconds = words.levels[0] if words.factors else [_named(column, firsts) for column in words.features]
    if None in seconds:
        raise InputError(f'"{words.factors[0]}" is NULL in some pairs. Filter them out.')
    names = sorted({*firsts, *seconds}, key=lambda name: sort_key(name, exact=True))
    require_memory(40 * len(names) ** 2, f"a matrix of {len(names):,} objects", "Give features instead.")
    place = {name: at for at, name in enumerate(names)}
    first, second = (np.array([place[name] for name in listed], np.int64) for listed in (firsts, seconds))
    row, column = np.nonzero(~np.isnan(rows.x))
    value, cell = rows.x[row, column], rows.cell[row]
    i, j = first[data.bag[cell]], second[data.codes[cell, 0] if words.factors else column]
    matrix = np.full((len(names), len(names)), np.inf)
    np.minimum.at(matrix, (i, j), value)
    matrix = np.where(np.isinf(matrix), matrix.T, matrix)
    np.fill_diagonal(matrix, np.nan_to_num(np.diag(matrix), posinf=0))
    clash = np.zeros(matrix.shape, bool)
    np.logical_or.at(clash, (i, j), matrix[i, j] != value)
    for faulty, fault in (
        (clash, "has two dissimilarities. Give each pair once"),
        (np.isinf(matrix), "has no dissimilarity. Give every pair, one way round or both"),
        (matrix < 0, "has a negative dissimilarity. Give distances, not similarities"),
    ):
        if faulty.any():
            pair = ", ".join(literal(names[at]) for at in np.argwhere(faulty)[0])
            raise InputError(f"the pair ({pair}) {fault}.")
    return names, matrix


def _named(column: str, keys: list[str]) -> str:
    spelt = [column] if column in keys else [key for key in keys if key.casefold() == column.casefold()]
    if len(spelt) != 1:
        raise InputError(
            f'the column "{column}" is no row\'s key. Name the columns of a matrix after its rows, or read a '
            f"table of pairs with key := ['from', 'to']. {nearest(column, keys)}"
        )
    return spelt[0]


def embed(matrix: Array, embedding: str) -> tuple[Array, str]:
    """The points, and the embedding that gave them: 'auto' is 'mds' unless the matrix does not suit it."""
    if embedding == "mds" or (embedding == "auto" and np.allclose(matrix, matrix.T, rtol=1e-6, atol=0)):
        # Torgerson's classical scaling.
        inner = -(((matrix + matrix.T) / 2) ** 2) / 2
        inner -= inner.mean(axis=0)
        values, axes = np.linalg.eigh(inner - inner.mean(axis=1, keepdims=True))
        if embedding == "mds" or -values[values < 0].sum() <= MOST_NEGATIVE * np.abs(values).sum():
            return _coordinates(values, axes, power=1), "mds"
    # Epifanio's h-plot. Two points lie as far apart as the sd of the difference of their columns.
    centred = matrix - matrix.mean(axis=0)
    return _coordinates(*np.linalg.eigh(centred.T @ centred / max(len(matrix) - 1, 1)), power=2), "hplot"


def _coordinates(values: Array, axes: Array, power: int) -> Array:
    """On the leading axes. The fit is a share of the eigenvalues (MDS) or of their squares (h-plot)."""
    values, axes = np.maximum(values[::-1], 0), axes[:, ::-1]
    fit = np.cumsum((values / (values[0] or 1)) ** power)
    kept = int(np.searchsorted(fit, KEPT_FIT * fit[-1])) + 1
    points = axes[:, :kept] * np.sqrt(values[:kept])
    return np.ascontiguousarray(points - points.mean(axis=0))
