import duckdb
import numpy as np
import pytest

import fpduck
from fpduck.stats.population import Simulation, population_of

PAIR = {"classes": 2, "levels": [2], "features": 3}


def covariances(**arguments):
    loading = population_of(Simulation(**arguments)).loading
    return loading @ loading.swapaxes(-1, -2)


def test_columns_and_their_twin(con):
    rows = con.sql("FROM fp_simulate(bags := 2e1, volume := 1.5)")
    assert rows.columns == ["bag", "label", "sub_bag", "q1", "q2", "x1", "x2", "x3"]
    assert rows.fetchall() == fpduck.simulate(con, bags=20, volume=1.5).fetchall()
    assert rows.aggregate("count(DISTINCT bag), count(*) / count(DISTINCT sub_bag)").fetchall() == [(20, 12)]


def test_the_rows_do_not_depend_on_threads_or_on_the_other_bags(con):
    def rows(threads, **arguments):
        con.execute(f"SET threads = {threads}")
        return fpduck.simulate(con, rows=1, sub_bags=1, **arguments).fetchall()

    whole = rows(1, bags=9000)
    assert rows(4, bags=9000) == whole
    assert rows(4, bags=10, first_bag=8991) == whole[-10:]
    assert not {row[-1] for row in rows(4, bags=9000, seed=1)} & {row[-1] for row in whole}


@pytest.mark.parametrize("seed", [0, 1])
def test_every_seed_draws_from_the_same_gaussians(con, seed):
    arguments = {**PAIR, "volume_by": "both", "spectrum_by": "class"}
    world, rows = (
        population_of(Simulation(**arguments)),
        fpduck.simulate(con, bags=1500, seed=seed, **arguments),
    )
    for k, g in np.ndindex(2, 2):
        x = np.array(
            rows.filter(f"label = 'class {k + 1}' AND q1 = 'a{g + 1}'").select("x1, x2, x3").fetchall()
        )
        z = np.linalg.solve(world.loading[k, g], (x - world.mean[k, g]).T)
        assert z.mean(axis=1) == pytest.approx(0, abs=0.03)
        assert np.cov(z) == pytest.approx(np.eye(3), abs=0.04)
        assert (z**4).mean() == pytest.approx(3, abs=0.2)
        assert np.corrcoef(z[0, 1:], z[0, :-1])[0, 1] == pytest.approx(0, abs=0.03)


def test_shares_and_sub_bags_follow_the_class(con):
    shares = {"class_shares": [3, 1], "group_shares": [[1, 0], [0.2, 0.8]], "sub_bags": [2, 6]}
    rows = fpduck.simulate(con, bags=6000, rows=1, **PAIR, **shares)
    summary = "count(DISTINCT bag) / 6000, count(*) / count(DISTINCT bag), avg((q1 = 'a1')::INT)"
    first, second = rows.aggregate(summary, "label").order("1 DESC").fetchall()
    assert first == pytest.approx((0.75, 2, 1), rel=0.03)
    assert second == pytest.approx((0.25, 6, 0.2), rel=0.08)


def test_concentration_gathers_a_class_in_few_groups():
    assert population_of(Simulation()).group_shares == pytest.approx(1 / 6)
    assert population_of(Simulation(concentration=4)).group_shares.max(axis=1).mean() > 0.6


def test_means_lie_at_the_distances_asked_for():
    centres = population_of(Simulation(levels=[5, 5], class_distance=0, group_distance=7)).mean[0]
    gaps = np.linalg.norm(centres[:, None] - centres, axis=-1)
    assert gaps[np.triu_indices(25, 1)].min() == pytest.approx(7)
    means = population_of(Simulation(levels=[5, 5], class_distance=0.3, group_distance=7)).mean
    assert np.linalg.norm(means - centres, axis=-1) == pytest.approx(0.3)


@pytest.mark.parametrize("by", ["shared", "class", "group", "both"])
@pytest.mark.parametrize("part", ["volume", "spectrum", "orientation"])
def test_each_part_of_the_covariance_varies_as_asked(part, by):
    found = covariances(**{**PAIR, "orientation_by": "shared", f"{part}_by": by})
    assert np.allclose(found[0], found[1]) == (by in ("shared", "group"))
    assert np.allclose(found[:, 0], found[:, 1]) == (by in ("shared", "class"))
    eigenvalues = np.linalg.eigvalsh(found)
    assert np.allclose(eigenvalues[..., 2], 1) == (part != "volume" or by == "shared")
    assert np.allclose(eigenvalues[..., 0] / eigenvalues[..., 2], 0.25) == (
        part != "spectrum" or by == "shared"
    )


def test_volumes_may_be_listed():
    found = covariances(**PAIR, volume=[1, 9], volume_by="class")
    assert np.linalg.eigvalsh(found)[:, 0, -1] == pytest.approx([1, 9])


@pytest.mark.parametrize(
    "arguments, columns", [("levels := [], features := 1", 4), ("features := 0", 5), ("classes := 1", 8)]
)
def test_degenerate_populations(con, arguments, columns):
    assert len(con.sql(f"FROM fp_simulate(bags := 3, {arguments})").fetchall()[0]) == columns


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("bags := -1", "bags must be a whole number"),
        ("seed := '0) --'", "seed must be a whole number"),
        ("levels := 3", "levels must be a list"),
        ("sub_bags := [1, 2]", "one per class"),
        ("class_shares := [0, 0, 0, 0]", "add up to 0"),
        ("spectrum := 2", "at most 1"),
        ("volume := [1, 2, 3, 4]", "volume_by"),
        ("volume_by := 'clas'", "Did you mean 'class'"),
        ("levels := [1000, 1000]", "at most 2,000,000"),
    ],
)
def test_refusals(con, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        con.sql(f"FROM fp_simulate({arguments})")


def test_the_twin_names_the_nearest_argument(con):
    with pytest.raises(fpduck.Error, match="Did you mean 'features'"):
        fpduck.simulate(con, feature=2)
