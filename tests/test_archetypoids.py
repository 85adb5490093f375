import itertools
import runpy
import tracemalloc
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import cdist, pdist

import fpduck
from fpduck.stats.archetypoids.cloud import Cloud
from fpduck.stats.archetypoids.dissimilarities import embed
from fpduck.stats.archetypoids.hull import blend
from fpduck.stats.archetypoids.swaps import improve
from tests.shared_data import SHARED, shared

MATRIX = {"input": "dissimilarities"}


def frame(x, **others):
    return pa.table(
        {"id": np.arange(len(x)), **{f"x{at}": column for at, column in enumerate(x.T)}, **others}
    )


def found(con, source, k=3, key="id", **arguments):
    return fpduck.archetypoids(con, source, k, key=key, **arguments).to_arrow_table().to_pydict()


def blends_of_corners(n=60, k=3, d=4, seed=0):
    """The first k rows are the corners."""
    random = np.random.default_rng(seed)
    return np.vstack([np.eye(k), random.dirichlet(np.ones(k), n - k)]) @ random.normal(size=(k, d))


def noise(n=40, d=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def plain_residuals(vertices, x):
    """Non-negative least squares, scaled onto the simplex: exact, unlike a penalty on the sum."""
    target, residuals = np.eye(x.shape[1] + 1)[-1], []
    for row in x:
        weights = nnls(np.vstack([(vertices - row).T, np.ones(len(vertices))]), target)[0]
        residuals.append(row - weights @ vertices / weights.sum())
    return np.array(residuals)


def plain_loss(x, chosen, norm, weight):
    residuals = plain_residuals(x[list(chosen)], x) * np.sqrt(weight)[:, None]
    return np.linalg.norm(residuals, "fro" if norm == "squares" else 2) ** 2


@pytest.mark.parametrize(("k", "d"), [(1, 3), (2, 1), (3, 5), (6, 2), (12, 6), (9, 30)])
@pytest.mark.parametrize("on_a_grid", [False, True])
def test_blends_are_the_least_squares_fit_on_the_simplex(k, d, on_a_grid):
    x = noise(80, d, seed=k).round(0 if on_a_grid else 15)
    blends = blend(x[:k], x)
    weights = blends.weights(k)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    np.testing.assert_allclose(x - weights @ x[:k], blends.residual, atol=1e-12)
    np.testing.assert_allclose(blends.residual, plain_residuals(x[:k], x), atol=1e-7)


@pytest.mark.parametrize("norm", ["squares", "spectral"])
@pytest.mark.parametrize(("k", "d"), [(1, 3), (2, 2), (3, 5), (5, 2), (4, 3)])
def test_pruned_swaps_end_where_trying_every_swap_does(norm, k, d):
    x, weight = noise(22, d, seed=k), np.random.default_rng(d).integers(1, 4, 22).astype(float)
    chosen, loss = tuple(range(k)), plain_loss(x, range(k), norm, weight)
    while True:
        swaps = [
            (*chosen[:j], new, *chosen[j + 1 :]) for j in range(k) for new in set(range(22)) - set(chosen)
        ]
        best = min((plain_loss(x, swap, norm, weight), swap) for swap in swaps)
        if best[0] >= loss - 1e-9:
            break
        loss, chosen = best
    ours = improve(Cloud(x, weight, norm), np.arange(k), None, {})
    assert ours[0] == pytest.approx(loss)
    assert ours[1].tolist() == sorted(chosen)


@pytest.mark.parametrize(
    ("rows", "options", "keys", "rss"),
    [
        (200, {"trim": 0.95, "norm": "spectral"}, [11, 57, 92], 0.0432239),
        (200, {"trim": 0.95}, [57, 92, 117], 199.085),
        (2420, {}, [16, 561, 1346], 3027.79),
        (2420, {"norm": "spectral"}, [57, 751, 1927], 0.0127794),
        (2420, {"shortlist": 60}, [16, 561, 1346], 3027.79),
    ],
)
def test_cockpit(con, rows, options, keys, rss):
    pilots = con.read_csv(str(shared("tables", "cockpit.csv"))).filter(f"row <= {rows}")
    result = found(con, pilots, key="row", options=options)
    assert result["row"] == keys
    assert result["rss"][0] == pytest.approx(rss, rel=5e-6)


def test_the_study_runs(capsys):
    shared("tables", "cockpit.csv")
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "archetypoids_study.py"))["main"](SHARED)
    assert "11, 57, 92 (10, 51, 85)" in capsys.readouterr().out


def test_corners_are_found_and_weights_rebuild_every_row(con):
    x = blends_of_corners()
    corners, weights = found(con, frame(x)), found(con, frame(x), output="weights")
    assert list(corners) == ["id", "x0", "x1", "x2", "x3", "rss", "archetypoid", "share"]
    assert corners["id"] == [0, 1, 2]
    assert corners["x1"] == x[:3, 1].tolist()
    assert corners["rss"][0] < 1e-18
    assert sum(corners["share"]) == pytest.approx(1)
    rebuilt = np.zeros_like(x)
    np.add.at(rebuilt, weights["id"], np.array(weights["weight"])[:, None] * x[weights["archetypoid_key"]])
    np.testing.assert_allclose(rebuilt, x, atol=1e-9)
    pairs = {*zip(weights["archetypoid"], weights["archetypoid_key"])}
    assert pairs == {*zip(corners["archetypoid"], corners["id"])}


def test_rss_falls_with_k_and_agrees_with_single_calls(con):
    curve = found(con, frame(noise()), 6, output="rss_by_k")
    assert curve["k"] == [1, 2, 3, 4, 5, 6]
    assert curve["rss"] == sorted(curve["rss"], reverse=True)
    assert curve["rss"][2] == found(con, frame(noise()))["rss"][0]


def test_archetypes_fit_best_and_medoids_worst(con):
    kinds = ("archetypes", "archetypoids", "medoids")
    free, real, central = (found(con, frame(noise()), options={"kind": kind}) for kind in kinds)
    assert free["rss"][0] < real["rss"][0] < central["rss"][0]
    assert free["id"] == [None] * 3
    x = (noise() - noise().mean(axis=0)) / noise().std(axis=0, ddof=1)
    archetypes = (np.array([free[f"x{at}"] for at in range(3)]).T - noise().mean(axis=0)) / noise().std(
        axis=0, ddof=1
    )
    assert (plain_residuals(archetypes, x) ** 2).sum() == pytest.approx(free["rss"][0])
    assert np.abs(plain_residuals(x, archetypes)).max() < 1e-7
    distance = cdist(x, x)
    best = min(
        itertools.combinations(range(40), 3), key=lambda three: distance[list(three)].min(axis=0).sum()
    )
    assert central["id"] == list(best)


def test_the_best_start_wins(con):
    source, starts = frame(noise(150, 5)), ("nearest", "alpha", "beta", "all")
    *single, best = (found(con, source, 4, options={"start": start})["rss"][0] for start in starts)
    assert best == min(single)


def test_a_corner_is_chosen_unless_it_is_left_out(con):
    counts = found(con, frame(blends_of_corners()), output="stability")
    assert counts["id"][:3] == [0, 1, 2]
    assert counts["times"][:3] == [59] * 3
    assert sum(counts["times"]) == 3 * counts["runs"][0] == 180
    assert found(con, frame(blends_of_corners()), output="stability", options={"runs": 7})["times"][0] == 6


def test_row_order_column_order_and_units_do_not_matter(con):
    x = noise()
    other = (
        frame(x * [1e-9, 1e12, 1] + [0, 0, 1e7]).take(np.arange(40)[::-1]).select(["x2", "id", "x0", "x1"])
    )
    first, second = found(con, frame(x)), found(con, other)
    assert first["id"] == second["id"]
    assert first["rss"] == pytest.approx(second["rss"])


def test_multiplicity_is_copies(con):
    x, copies = noise(), np.random.default_rng(1).integers(0, 4, 40)
    options = {"trim": 0.9, "norm": "spectral"}
    counted = found(con, frame(x, multiplicity=copies), options=options)
    spelt_out = found(con, frame(x).take(np.repeat(np.arange(40), copies)), options=options)
    renumbered = found(con, frame(np.repeat(x, copies, axis=0)), options=options)
    assert counted == spelt_out
    assert counted["x0"] == renumbered["x0"]
    assert counted["rss"] == pytest.approx(renumbered["rss"])


@pytest.mark.parametrize("role", ["key", "bag"])
@pytest.mark.parametrize(
    "options", [{}, {"norm": "spectral", "trim": 1}, {"kind": "medoids"}, {"shortlist": 1}]
)
@pytest.mark.parametrize(
    "x",
    [
        np.ones((5, 2)),
        noise(3),
        noise(9, 1),
        noise(4, 30),
        np.repeat(noise(2), 4, axis=0),
        noise(9) * [1, 0, np.nan],
    ],
    ids=["constant", "k is n", "one feature", "wide", "duplicates", "empty columns"],
)
def test_degenerate_tables_work(con, x, options, role):
    source = frame(x)
    arguments = {role: "id", "features": source.column_names[1:], "options": options}
    result = fpduck.archetypoids(con, source, 3, **arguments).to_arrow_table().to_pydict()
    assert len(set(result["id"])) == 3
    assert np.isfinite(result["rss"]).all()


def test_odd_names_missing_values_and_several_keys(con):
    con.sql("""CREATE TABLE t AS FROM (VALUES ('a', 1, 0, 0), ('a', 2, 9, 0), ('b''', 1, 0, 9),
               ('c', 1, NULL, 3), (NULL, 1, 99, 99)) v("we""ird", share, rss, "x y")""")
    result = found(con, "t", key=['WE"IRD', "share"])
    assert list(result)[:4] == ['we"ird', "source_share", "source_rss", "x y"]
    assert result["source_rss"] == [0, 9, 0]
    weights = found(con, "t", key=['we"ird', "share"], output="weights")
    assert set(weights["archetypoid_key"]) == {"a, 1", "a, 2", "b', 1"}
    assert weights["weight"][-3:] == pytest.approx([1 / 3] * 3)


@pytest.fixture
def plants():
    """Three plants are the corners. The shift moves the readings far more, and each has its own mix."""
    random = np.random.default_rng(0)
    blends = np.vstack([np.eye(3), random.dirichlet(np.full(3, 4.0), 57)])
    plant = np.repeat(np.arange(60), 80)
    night = random.random(len(plant)) < np.clip(random.normal(0.5, 0.4, 60), 0, 1)[plant]
    x = (blends @ [[6, 0], [0, 6], [0, 0]])[plant] + random.normal(size=(len(plant), 2))
    x = np.where(night[:, None], 100 + 20 * x, x)
    segment = np.array(["a", "b", "c"])[blends.argmax(axis=1)][plant]
    return frame(x, plant=plant, shift=np.where(night, "night", "day"), segment=segment).drop_columns("id")


def test_bags_are_compared_within_their_conditions(con, plants):
    result = found(con, plants, key=None, bag="plant")
    assert result["plant"] == [0, 1, 2]
    assert result["x0"][0] == pytest.approx(plants["x0"].to_numpy()[:80].mean())
    assert result["rss"] == pytest.approx(found(con, plants, key=None, bag="plant", factors="shift")["rss"])
    assert found(con, plants, key=None, bag="plant", factors=[])["plant"] != [0, 1, 2]


def test_a_label_is_neither_suggested_nor_taken_as_a_factor(con):
    con.execute("""CREATE TABLE coded AS SELECT bag, label, label[7:]::INT AS code, q1[2:]::INT AS q1, q2, x1
                   FROM fp_simulate(bags := 20)""")
    with pytest.raises(duckdb.Error, match=r"factors := \['q1', 'q2'\], features := \['x1'\]"):
        con.sql("FROM fp_archetypoids('coded', 2, bag := 'bag')").fetchall()
    with pytest.raises(duckdb.Error, match='"code" never changes within a bag'):
        con.sql("FROM fp_archetypoids('coded', 2, bag := 'bag', factors := ['code', 'q1'])").fetchall()


def test_mds_keeps_distances_and_the_hplot_is_the_sd_of_column_differences():
    x = noise(30)
    points, embedding = embed(cdist(x, x), "auto")
    assert embedding == "mds"
    np.testing.assert_allclose(pdist(points), pdist(x))
    uphill = cdist(x, x) + 3 * np.maximum(x[:, 0] - x[:, :1], 0)
    points, embedding = embed(uphill, "auto")
    assert embedding == embed(cdist(x, x) ** 3, "auto")[1] == "hplot"
    spread = [np.std(a - b, ddof=1) for a, b in itertools.combinations(uphill.T, 2)]
    assert np.corrcoef(pdist(points), spread)[0, 1] > 0.97
    assert (pdist(points) <= np.array(spread) + 1e-9).all()


def test_dissimilarities_as_pairs_or_as_a_matrix(con):
    x = blends_of_corners(20)[::-1]
    distance, (i, j) = cdist(x, x), np.triu_indices(20, 1)
    pairs = found(con, pa.table({"a": i, "b": j, "d": distance[i, j]}), key=["a", "b"], options=MATRIX)
    assert pairs["a"] == [17, 18, 19]
    assert pairs["embedding"] == ["mds"] * 3
    names = [f"P{at}" for at in range(20)]
    square = pa.table({"name": names, **dict(zip(names, distance))})
    assert found(con, square, key="name", options=MATRIX)["name"] == ["P17", "P18", "P19"]
    weights = found(con, square, key="name", options={**MATRIX, "embedding": "hplot"}, output="weights")
    assert len(weights["weight"]) == 60


def test_a_large_table_needs_no_square_matrix(con):
    source = frame(blends_of_corners(100_000))
    found(con, source.slice(0, 50))
    tracemalloc.start()
    try:
        assert found(con, source)["id"] == [0, 1, 2]
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'t', 2", "needs either key"),
        ("'t', 2, key := 'id', bag := 'g'", "needs either key"),
        ("'t', 0, key := 'id'", "k must be a whole number"),
        ("'t', NULL, key := 'id'", "needs k"),
        ("'t', 9, key := 'id'", "only 4 to choose from"),
        ("'t', 999, key := 'id'", "the limit is 100"),
        ("'t', 4, key := 'id', output := 'stability'", "nothing to leave out"),
        ("'t', 2, key := 'idd'", "named in key. Did you mean 'id'"),
        ("'t', 2, key := 'g'", "g 'a' has several rows"),
        ("'t', 2, key := 'id', factors := ['g']", "Use bag in place of key"),
        ("'t', 2, key := 'id', features := []", "no feature"),
        ("'t', 2, key := 'id', features := ['g']", "text that is no number"),
        ("'t', 2, key := 'id', output := 'weight'", "Did you mean 'weights'"),
        ("'t', 2, key := 'id', options := {'nrom': 'spectral'}", "Did you mean 'norm'"),
        ("'t', 2, key := 'id', options := {'trim': 95}", "at most 1"),
        ("'t', 2, key := 'id', options := {'embedding': 'mds'}", "is for dissimilarities"),
        ("'t', 2, key := 'id', options := {'kind': 'archetypes'}, output := 'stability'", "are mixtures"),
        ("'empty', 2, key := 'id'", "no rows"),
        ("'t', 2, key := 'id', options := {'input': 'dissimilarities'}", "is no row's key"),
        ("'t', 2, key := ['id', 'g'], options := {'input': 'dissimilarities'}", "has no dissimilarity"),
        ("'twice', 2, key := ['id', 'g'], options := {'input': 'dissimilarities'}", "two dissimilarities"),
    ],
)
def test_refusals(con, arguments, message):
    con.sql("""CREATE TABLE t AS
                   FROM (VALUES (1, 'a', .5), (2, 'a', 1.5), (3, 'b', 2.1), (4, 'b', .2)) v(id, g, x);
               CREATE VIEW empty AS FROM t LIMIT 0;
               CREATE VIEW twice AS SELECT 1 AS id, 2 AS g, x FROM t""")
    with pytest.raises(duckdb.Error, match=f"fpduck: .*{message}"):
        con.sql(f"FROM fp_archetypoids({arguments})").fetchall()


def test_an_ambiguous_column_is_refused_with_a_call_that_runs(con, plants):
    con.register(
        "plants", plants.set_column(3, "shift", pa.compute.equal(plants["shift"], "day").cast("int8"))
    )
    with pytest.raises(fpduck.InputError, match="likeliest reading") as refusal:
        fpduck.archetypoids(con, "plants", 3, bag="plant")
    assert [row[0] for row in con.sql(str(refusal.value).split("reading is: ")[1]).fetchall()] == [0, 1, 2]
