"""The evidence rule's fast parts against plain statements of them, and its steadiness."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fpduck
from fpduck.api import read
from fpduck.calls.training import choose
from fpduck.cells.moments import STATISTICS
from fpduck.core import threads
from fpduck.features import curves
from fpduck.features.capping import Caps
from fpduck.features.profile import Column
from fpduck.methods.evidence import Evidence, cell_training, rule, sample, weighing
from fpduck.methods.evidence.tables import from_tables, to_tables
from fpduck.methods.evidence.training import NOT_TRIED
from fpduck.methods.protocol import Model
from tests.plants import ROLES, plants

OPTIONS = choose("evidence", None).options


def noisy(bags=60, seed=0):
    """Whole numbers, so that there are ties; gaps; and classes that overlap."""
    table, random = plants(bags, rows=12, seed=seed), np.random.default_rng(seed)
    table[["speed", "waste"]] = (
        table[["speed", "waste"]] + random.normal(0, 5, (len(table), 2))
    ).round() / 10
    table.loc[random.random(len(table)) < 0.1, "waste"] = np.nan
    return table


def cells_of(con, table, **more):
    return read(con, table, needs="cells", **ROLES | more)


def fitted(data):
    return Evidence().load(Model(Evidence().fit(data, OPTIONS).tables, OPTIONS, data.vocabulary, None))


def test_rounding_in_the_cells_moves_no_probability(con):
    data, random = cells_of(con, noisy()), np.random.default_rng(0)
    moments = {name: getattr(data.moments, name) for name in STATISTICS if name not in ("n", "measured")}
    shaken = {
        name: values * (1 + 1e-15 * random.normal(size=values.shape)) for name, values in moments.items()
    }
    other = replace(data, moments=replace(data.moments, **shaken))
    np.testing.assert_allclose(
        fitted(other).score(other).probability, fitted(data).score(data).probability, atol=1e-8
    )


def test_the_numbering_of_levels_and_classes_moves_no_probability(con):
    data = cells_of(con, noisy())
    names, codes = data.vocabulary, 1 - data.codes
    order = np.lexsort((*codes.T[::-1], data.bag))
    names = replace(names, levels=tuple(levels[::-1] for levels in names.levels), classes=names.classes[::-1])
    other = replace(
        data, vocabulary=names, label=2 - data.label, codes=codes[order], moments=data.moments.take(order)
    )
    np.testing.assert_allclose(
        fitted(other).score(other).probability[:, ::-1], fitted(data).score(data).probability, atol=1e-8
    )


def test_blocks_and_threads_move_nothing(con, monkeypatch):
    data, before = cells_of(con, noisy()), threadpool_info()
    model = fitted(data)
    scores, anomalies, reasons = model.score(data), model.anomalies(data), model.explain(data)
    assert threadpool_info()[: len(before)] == before
    monkeypatch.setattr(rule, "MAX_BLOCK", 7)
    np.testing.assert_allclose(model.score(data).probability, scores.probability, atol=1e-12)
    assert np.array_equal(model.anomalies(data).cell, anomalies.cell)
    again = model.explain(data)
    np.testing.assert_allclose(
        np.bincount(again.cell + 1, again.support), np.bincount(reasons.cell + 1, reasons.support)
    )
    monkeypatch.setattr(threads, "MAX_THREADS", 1)
    np.testing.assert_allclose(fitted(data).score(data).probability, scores.probability, atol=1e-12)


def test_a_large_table_is_validated_on_a_sample_that_keeps_its_rare_class(con, monkeypatch):
    monkeypatch.setattr(sample, "MAX_BAGS", 100)
    monkeypatch.setattr(sample, "MAX_BAGS_FOR_RARE", 100)
    monkeypatch.setattr(cell_training, "FOLD_CELLS", 300)
    monkeypatch.setattr(cell_training, "FINAL_CELLS", 600)
    monkeypatch.setattr(weighing, "MANY_BAGS", 50)
    data = cells_of(con, plants(600).query("segment != 'C' or plant < 'P030'"))
    held_out = Evidence().fit(data, OPTIONS).held_out
    tried = held_out != NOT_TRIED
    assert 97 <= tried.sum() <= 103 and np.array_equal(held_out[tried], data.label[tried])
    assert np.array_equal(fitted(data).score(data).prediction, data.label)


def test_the_profile_pools_cells_into_the_statistics_of_the_rows(con):
    table = noisy()
    data = cells_of(con, table)
    model = fitted(data).rule
    raw, profile = (
        model.scaler.cells(model.hierarchy, data, np.arange(len(data.bag))),
        model.ensemble.encoder.profile,
    )
    adjusted = model.adjuster.of(raw)
    values = profile.of(adjusted._replace(cells=raw, centre=0 * adjusted.centre), None)

    def column(*arguments, **more):
        return values[profile.columns.index(Column(*arguments, **more))]

    bags = ((table[["speed", "waste"]] - raw.origin) / raw.unit).groupby(table["plant"])
    expected = {"mean": bags.mean(), "sd": bags.std(), "min": bags.min(), "max": bags.max()}
    for summary, plain in expected.items():
        dimension = "difference" if summary == "sd" else "reading"
        np.testing.assert_allclose(column(summary, dimension, 1), plain["waste"], atol=1e-9)
    np.testing.assert_allclose(column("measured_share", feature=1), bags.count()["waste"] / 12)
    share = (table["machine"] == "lathe").groupby(table["plant"]).mean()
    np.testing.assert_allclose(column("concentration", other=0), share**2 + (1 - share) ** 2)
    whole = (bags.count()["waste"] == 12).to_numpy()
    correlation = bags.apply(lambda bag: bag["speed"].corr(bag["waste"]))
    np.testing.assert_allclose(
        column("correlation", feature=0, adjusted=True, other=1)[whole], correlation[whole]
    )


@pytest.mark.parametrize(("wild", "count"), [(9999, 1), (-1e12, 1), (9999, 5), (40, 24)])
def test_capping_a_cell_is_nearly_what_capping_its_rows_gives(con, wild, count):
    table = plants(2).assign(speed=lambda rows: np.random.default_rng(0).normal(size=len(rows)))
    model = fitted(cells_of(con, table, factors=[])).rule
    table.loc[: count - 1, "speed"] = wild
    raw = model.scaler.cells(model.hierarchy, cells_of(con, table, factors=[]), np.arange(2))
    capped = Caps(*np.array([[4.0, 4], [4, 4], [9, 9], [1, 1]])).apply(raw, np.zeros((2, 2)))
    rows = ((table["speed"][:24] - raw.origin[0, 0]) / raw.unit[0, 0]).clip(-4, 4)
    assert (capped.mean[0, 0], capped.high[0, 0]) == pytest.approx((rows.mean(), rows.max()), abs=0.01)
    assert capped.sd[0, 0] == pytest.approx(rows.std(ddof=0), rel=0.25, abs=1e-9)


def test_marginal_fingerprints_are_those_of_the_other_features(con):
    prints = fitted(cells_of(con, noisy())).rule.cells.prints
    without = prints.marginal(np.array([1]), np.array([[False, True]]))
    np.testing.assert_allclose(
        without.precision[0], [[1 / np.linalg.inv(prints.precision[1])[0, 0], 0], [0, 0]]
    )
    np.testing.assert_allclose(
        without.quadratic[0, ..., 0], 1 / np.linalg.inv(prints._precisions()[1])[..., 0, 0]
    )


def test_curves_are_interpolated_and_convolved_as_numpy_would():
    random = np.random.default_rng(0)
    time, x = np.sort(random.random((70, 15)), axis=1), random.normal(size=(70, 15, 2))
    x[:, 3, 0] = np.nan
    found = curves.resample(np.arange(71) * 15, time.ravel(), x.reshape(-1, 2), np.zeros(70), np.ones(70), 20)
    plain = np.interp(np.linspace(0, 1, 20), np.delete(time[5], 3), np.delete(x[5, :, 0], 3))
    np.testing.assert_allclose(found[0, :, 5] / curves.STEPS_PER_SD, plain, atol=1e-4)
    convolutions = curves.Convolutions.fit(found, 40, 3)
    shares = convolutions.of(found)[69].reshape(40, 3)
    for (*taps, dilation, padded, reads), features, limits, share in zip(
        convolutions.kernel, convolutions.feature, convolutions.threshold, shares
    ):
        curve = found[features[features >= 0], :, 69].sum(axis=0)
        steps = np.diff(curve, append=curve[-1])
        weights = np.zeros(8 * dilation + 1)
        weights[::dilation] = 3 * np.isin(np.arange(9), taps) - 1
        output = np.correlate(np.pad([curve, steps, abs(steps)][reads], 4 * dilation * padded), weights)
        np.testing.assert_allclose(share, (output[:, None] > limits).mean(axis=0), atol=1e-6)


def test_a_model_that_would_read_out_of_bounds_is_refused(con):
    data = read(con, plants(), **ROLES)
    model = fitted(data).rule
    cells, trees = model.cells, model.ensemble.learners["keen_trees"]

    def with_trees(split):
        learners = {**model.ensemble.learners, "keen_trees": replace(trees, split=split)}
        return {"ensemble": replace(model.ensemble, learners=learners)}

    for changes in (
        {"cells": replace(cells, regimes=replace(cells.regimes, of_node=cells.regimes.of_node + 1))},
        {"cells": replace(cells, prints=replace(cells.prints, offset=cells.prints.offset[..., :1]))},
        with_trees(trees.split + np.array([999, 0, 0])),
        with_trees(np.minimum(trees.split, 1)),
    ):
        with pytest.raises(fpduck.Error, match="damaged"):
            from_tables(to_tables(replace(model, **changes), data.vocabulary), data.vocabulary)
