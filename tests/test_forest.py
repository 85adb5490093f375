"""The forest search."""

import itertools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import normalized_mutual_info_score

import fpduck
from examples import forest_study
from fpduck.api import read
from fpduck.core.codes import scramble
from fpduck.methods.fences import Fences
from fpduck.methods.forest import cfs, sample, search
from fpduck.methods.forest.trees import TreeGrower, from_tables, to_tables
from tests.shared_data import SHARED, shared

QUICK = {"trees": 50, "folds": 3, "outer_folds": 0}


def frame(x, label, **more):
    features = {f"x{j:02}": column for j, column in enumerate(np.transpose(x))}
    return pd.DataFrame({"id": np.arange(len(label)), "y": label, **features, **more})


def roles(rows):
    return {
        "bag": "id",
        "label": "y",
        "features": [name for name in rows if name.startswith("x")],
        "factors": [name for name in rows if name.startswith("q")],
    }


def fit(con, rows, **options):
    fitted = fpduck.fit(con, "m", rows, **roles(rows), method="forest", options=QUICK | options)
    return dict(zip(fitted.columns, fitted.fetchall()[0]))


def accuracy(con, rows):
    return fpduck.evaluate(con, "m", rows).select("accuracy").fetchall()[0][0]


def details(con, name):
    return fpduck.details(con, "m", name).df()


def ring(rows, seed, features=6):
    x = np.random.default_rng(seed).normal(size=(rows, features))
    return frame(x, np.digitize(np.hypot(x[:, 0], x[:, 1]), [0.9, 1.5]))


def test_default_tries_and_halvings():
    assert [search.default_tries(count) for count in (1, 2, 8, 9, 39)] == [1, 1, 3, 4, 6]
    assert search.halvings(12) == [12, 6, 3, 2, 1]
    assert search.forest_sizes(1000) == list(range(100, 1001, 25))


def test_it_is_as_accurate_as_scikit_learns(con):
    train, new = ring(600, 0), ring(2000, 1)
    fit(con, train, trees=100, tries=3)
    features = roles(train)["features"]
    plain = RandomForestClassifier(100, max_features=3, random_state=0).fit(train[features], train["y"])
    assert accuracy(con, new) == pytest.approx(plain.score(new[features], new["y"]), abs=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_the_root_is_the_best_split_by_gini(con, seed):
    random = np.random.default_rng(seed)
    x = np.where(random.random((40, 2)) < 0.25, np.nan, random.integers(0, 9, (40, 2)))
    rows = frame(x, random.integers(0, 3, 40), q=random.choice(list("abcd"), 40))
    data = read(con, rows, **roles(rows), needs="rows")
    grown = sample.Sample.of(data, data.rows.canonical())
    x = sample.voters_of(data, data.rows.canonical()).x
    # The tree's bootstrap, replayed.
    state, weight = int(scramble(np.arange(1), seed)[0]), np.zeros(40)
    for _ in range(40):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        weight[(state >> 32) * 40 >> 32] += 1

    def purity(left):
        sides = [np.bincount(grown.label, weight * side, 3) for side in (left, ~left)]
        return sum((side**2).sum() / side.sum() for side in sides if side.sum())

    splits = [x[:, 0] == level for level in range(4)]
    for a, cut, gaps in itertools.product((1, 2), range(-1, 9), (False, True)):
        splits.append((x[:, a] <= cut) | (np.isnan(x[:, a]) & gaps))
    trees, _ = TreeGrower(grown, np.arange(3), np.arange(40), 40, 3, seed).grow(0, 1)
    (a, _, gaps, _), test = trees.nodes[0], trees.tests[0]
    taken = x[:, a] == test if a == 0 else (x[:, a] <= test) | (np.isnan(x[:, a]) & (gaps == 1))
    assert purity(taken) == pytest.approx(max(map(purity, splits)))


def test_levels_and_gaps_carry_signal(con):
    def rows(seed):
        random = np.random.default_rng(seed)
        level, gap = random.integers(0, 20, 600), random.random(600) < 0.5
        x = np.where(gap, np.nan, random.normal(size=600))
        return frame(x[:, None], (level % 2 == 0) & gap, q=[f"level {n}" for n in level])

    fit(con, rows(0))
    assert accuracy(con, rows(1)) > 0.98


def test_the_grid_is_a_table_and_its_best_pair_is_the_model(con):
    fit(con, ring(150, 0, features=12), trees=160)
    grid, trials = details(con, "grid"), details(con, "trials").set_index("tries")["accuracy"]
    assert sorted(trials.index) == [1, 4, 12]
    start = 12 if trials[12] > max(trials[1], trials[4]) else 8
    pairs = list(itertools.product(search.halvings(start), [100, 125, 150, 160]))
    assert list(zip(grid["tries"], grid["trees"])) == pairs
    assert grid.loc[grid["chosen"], "accuracy"].tolist() == [grid["accuracy"].max()]
    attributes = details(con, "attributes")
    assert set(attributes.nlargest(2, "importance")["attribute"]) == {"x00", "x01"}


def test_a_prefix_scores_as_a_forest_of_that_size(con):
    rows = ring(150, 0)
    fit(con, rows, trees=200, tries=2)
    longer = details(con, "grid").set_index("trees")["accuracy"]
    fit(con, rows, trees=125, tries=2)
    assert details(con, "grid")["accuracy"].tolist() == longer[[100, 125]].tolist()


def test_on_noise_the_grid_flatters_and_cv_accuracy_does_not(con):
    maxima, honest = [], []
    for seed in range(6):
        random = np.random.default_rng(seed)
        factors = {f"q{j}": random.choice(list("abc"), 40) for j in range(120)}
        honest.append(fit(con, frame(np.zeros((40, 0)), np.arange(40) % 2, **factors), outer_folds=5))
        maxima.append(details(con, "grid")["accuracy"].max())
    assert np.mean(maxima) > 0.7  # CFS saw every row
    assert np.mean([fitted["cv_accuracy"] for fitted in honest]) == pytest.approx(0.5, abs=0.09)


def test_cfs_keeps_one_of_each_informative_attribute(con):
    random = np.random.default_rng(0)
    label, x = np.arange(60) % 4, random.normal(size=(60, 90))
    x[:, 3] = x[:, 4] = 9 * (label % 2) + x[:, 3]
    x[:, 7] += 9 * (label // 2)
    assert "CFS kept 2 of 90" in fit(con, frame(x, label))["notes"]
    assert details(con, "attributes").query("selected")["attribute"].tolist() == ["x03", "x07"]
    fit(con, frame(x, label), cfs=False)
    assert details(con, "grid")["tries"].tolist() == [90, 30]


def test_cfs_finds_the_subset_of_the_best_merit():
    random = np.random.default_rng(1)
    label = random.integers(0, 3, 50)
    columns = np.where(random.random((7, 50)) < 0.45, label, random.integers(0, 3, (7, 50)))

    def merit(subset):
        redundancy = sum(between[pair] for pair in itertools.product(subset, repeat=2))
        return sum(relevance[a] for a in subset) / math.sqrt(redundancy)

    relevance = [normalized_mutual_info_score(column, label) for column in columns]
    between = np.array([[normalized_mutual_info_score(a, b) for a in columns] for b in columns])
    subsets = [subset for size in range(1, 8) for subset in itertools.combinations(range(7), size)]
    assert tuple(cfs.select(columns + 1, 7, label)) == max(subsets, key=merit)


def test_related_bags_stay_in_one_fold(con):
    x = np.repeat(np.random.default_rng(0).normal(size=(60, 3)), 4, axis=0)
    rows = frame(x, np.arange(240) // 4 % 2, twin=np.arange(240) // 4)
    options = QUICK | {"outer_folds": 3}
    shares = [
        fpduck.fit(con, "m", rows, **roles(rows), **more, method="forest", options=options)
        .select("cv_accuracy")
        .fetchall()[0][0]
        for more in ({}, {"split_by": "twin"})
    ]
    assert shares[0] > 0.9 > 0.7 > shares[1]


def test_rows_vote_for_their_bag_and_a_large_table_is_thinned(con, monkeypatch):
    monkeypatch.setattr(sample, "POOL_ROWS", 2000)
    monkeypatch.setattr(search, "TEST_ROWS", 900)
    monkeypatch.setattr(search, "TEST_BAGS", 30)

    def rows(seed):
        bag = np.arange(6000) // 100
        return frame(np.random.default_rng(seed).normal(bag[:, None] % 2, 1, (6000, 2)), bag % 2, id=bag)

    fitted = fit(con, rows(0), tree_rows=500, tries=1, outer_folds=2)
    assert "500 rows" in fitted["notes"]
    assert fitted["cv_accuracy"] == accuracy(con, rows(1)) == 1


def test_a_bag_in_other_units_gets_no_verdict(con):
    def rows(seed):
        return ring(400, seed).assign(id=np.arange(400) // 4, y=np.arange(400) // 4 % 2, x05=0.0)

    train, new = rows(0), rows(1).assign(x05=7.0)  # no tree asks about x05
    train.loc[0, "x00"] = 9999
    fit(con, train, tries=2)
    new.loc[[0, 1, 2, 4, 8], "x00"] += 273
    new.loc[[9, 10, 11], "x00"] = np.nan
    found = fpduck.predict(con, "m", new).order("id").select("prediction IS NULL, status").fetchall()
    assert found == [(True, "unusual"), (False, "unusual"), (True, "unusual"), *[(False, "ok")] * 97]


@pytest.mark.parametrize("rows", [10, 100, 1000])
def test_fences_let_heavy_tails_and_rare_counts_pass(rows):
    random = np.random.default_rng(0)

    def draw(*shape):
        counts = (random.random(shape) < 0.05) * np.ceil(random.lognormal(2, 2, shape))
        return np.hstack([random.normal(size=shape), random.lognormal(size=shape), counts])

    fences = [Fences.of(draw(rows, 3), np.ones(rows), rows) for _ in range(20)]
    assert np.mean([one.flags(draw(500, 3), np.arange(500), np.ones(500), 500)[1] for one in fences]) < 0.01


def test_votes_on_threads_are_those_of_a_plain_walk(con, monkeypatch):
    monkeypatch.setattr("fpduck.methods.forest.trees.THREAD_WALKS", 100)
    random = np.random.default_rng(0)
    x = np.where(random.random((600, 2)) < 0.2, np.nan, random.integers(0, 5, (600, 2)))
    rows = frame(x, np.arange(600) // 4 % 3, id=np.arange(600) // 4, q=random.choice(list("abcd"), 600))
    data = read(con, rows, **roles(rows), needs="rows")
    grown = sample.Sample.of(data, data.rows.canonical())
    trees, _ = TreeGrower(grown, np.arange(3), grown.pool(np.ones(150, bool)), 600, 2, 0).grow(0, 3)
    voters, (votes, plain) = sample.voters_of(data, data.rows), np.zeros((2, 150, 3))
    trees.vote_on_threads(voters, votes)
    for (values, bag, _), node in itertools.product(zip(*voters), trees.roots):
        while (a := trees.nodes[node, 0]) >= 0:
            value, test, (gaps_left, left) = values[a], trees.tests[node], trees.nodes[node, 2:]
            node = left + 1 - (value == test if a == 0 else gaps_left if np.isnan(value) else value <= test)
        for _, kind, share in trees.leaves[trees.leaves[:, 0] == node]:
            plain[bag, kind] += share
    assert votes.tolist() == plain.tolist()


def test_damaged_trees_are_refused(con):
    rows = ring(50, 0)
    data = read(con, rows, **roles(rows), needs="rows")
    grower = TreeGrower(sample.Sample.of(data, data.rows.canonical()), np.arange(6), np.arange(50), 50, 2, 0)
    tables = to_tables([grower.grow(0, 2)[0]])
    assert len(from_tables(tables, 0, 6, 3).roots) == 2
    looped = tables["nodes"].set_column(3, "left_child", pa.array([0] * len(tables["nodes"])))
    with pytest.raises(fpduck.Error, match="damaged"):
        from_tables(tables | {"nodes": looped}, 0, 6, 3)


def test_cylinder_bands(con):
    shared("tables", "cylinder_bands.csv")
    roles = forest_study.load(con, SHARED, "cylinder_bands")
    options = {"trees": 400, "outer_folds": 0}
    maximum, mean, _, majority = forest_study.study(con, "cylinder_bands", roles, options)
    assert maximum >= 84
    assert mean > majority + 20


def test_the_example_runs(monkeypatch, capsys):
    shared("tables", "bridges.csv")
    tables = ["bridges", "dermatology", "post_operative", "lung_cancer"]
    monkeypatch.setattr("sys.argv", ["forest_study", str(SHARED), "--trees", "50", "--tables", *tables])
    forest_study.main()
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines()[1:]}
    assert list(lines) == tables
    assert float(lines["dermatology"][-4]) > 94
