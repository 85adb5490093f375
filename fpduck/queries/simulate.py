"""The query behind `fp_simulate`.

Every draw is a hash of the seed and of the row's place, and nothing is joined. So the rows, and their
order, are the same on any number of threads, and a stored view gives them again.
"""

import json
import math
from string import ascii_lowercase

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.sql import literal
from fpduck.stats.population import Population, Simulation, population_of


def simulate_query(settings: Simulation) -> str:
    population = population_of(settings)
    columns = ["bag", "label", "sub_bag", *(f"q{j + 1}" for j in range(len(settings.levels)))]
    columns += [f"{_feature(population, j)} AS x{j + 1}" for j in range(settings.features)]
    most_sub_bags = _constant(2 * np.broadcast_to(settings.sub_bags, settings.classes) - 1)
    class_shares = _constant(population.class_shares.cumsum()[:-1])
    group_shares = _constant(population.group_shares.cumsum(axis=1)[:, :-1])
    normals = [_normal("row_key", j) for j in range(settings.features)]
    return f"""
        WITH keyed_bags AS (
            SELECT bag, hash(xor(hash({settings.seed + 1}::BIGINT), bag::UBIGINT)) AS bag_key
            FROM range({settings.first_bag}, {settings.first_bag + settings.bags}) AS bags(bag)),
        labelled_bags AS (
            SELECT *, {_choice(class_shares, "bag_key")} AS k FROM keyed_bags),
        sub_bags AS (
            SELECT *, unnest(range(1, 2 + floor({most_sub_bags}[k + 1] * {_uniform("bag_key", 1)})::INT)) AS s
            FROM labelled_bags),
        keyed_sub_bags AS (SELECT *, hash(xor(bag_key, s::UBIGINT)) AS sub_bag_key FROM sub_bags),
        grouped_sub_bags AS (
            SELECT *, {_choice(f"{group_shares}[k + 1]", "sub_bag_key")} AS g FROM keyed_sub_bags),
        named_sub_bags AS (
            SELECT {", ".join(["*", *_levels(settings)])}, 'class ' || (k + 1) AS label,
                   bag || '/' || s AS sub_bag, 1 + k * {settings.groups} + g AS gaussian
            FROM grouped_sub_bags),
        keyed_rows AS (
            SELECT *, hash(xor(sub_bag_key, unnest(range(1, {settings.rows + 1}))::UBIGINT)) AS row_key
            FROM named_sub_bags),
        noise AS (SELECT *, [{", ".join(normals)}] AS z FROM keyed_rows)
        SELECT {", ".join(columns)} FROM noise"""


def _levels(settings: Simulation) -> list[str]:
    return [
        f"'{ascii_lowercase[j]}' || (1 + g // {math.prod(settings.levels[j + 1 :])} % {count}) AS q{j + 1}"
        for j, count in enumerate(settings.levels)
    ]


def _feature(population: Population, j: int) -> str:
    mean, loading = population.mean[:, :, j].ravel(), np.concatenate(population.loading[:, :, j])
    return f"{_constant(mean)}[gaussian] + list_inner_product({_constant(loading)}[gaussian], z)"


def _constant(values: Array) -> str:
    """One text to cast, which DuckDB reads much faster than as many literals."""
    return f"({literal(json.dumps(values.tolist()))}::DOUBLE{'[]' * values.ndim})"


def _uniform(key: str, stream: int) -> str:
    """Strictly between 0 and 1. Streams differ in the high bits, and sub-bags and rows in the low ones."""
    return f"(((hash(xor({key}, {(stream + 1) << 40}::UBIGINT)) >> 12)::DOUBLE + 0.5e0) / {2**52}e0)"


def _choice(cumulative_shares: str, key: str) -> str:
    """An index from 0."""
    return f"len(list_filter({cumulative_shares}, lambda share: share < {_uniform(key, 0)}))"


def _normal(key: str, j: int) -> str:
    """Box and Muller's transform: each two features share their two uniform draws."""
    radius, turn = _uniform(key, j - j % 2), _uniform(key, j - j % 2 + 1)
    return f"sqrt(-2 * ln({radius})) * {'sin' if j % 2 else 'cos'}(2 * pi() * {turn})"
