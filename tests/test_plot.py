import io
import itertools
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

import fpduck
from fpduck import plot
from fpduck.cells.accumulate import moments_of
from fpduck.plot import charts, style
from fpduck.stats.planes import plane
from tests.plants import ROLES, fit, plants, refused, rows_of

# Text that matplotlib would take for mathematics and fail on, or hide from a legend.
ODD = {"A": r"$\nosuch$", "B": "_<b>x</b>", "C": r"5\$ or $"}
FEATURES = ["speed", r"$\waste^$"]
NAMES = {**ROLES, "features": FEATURES}
NUMBER = {**NAMES, "label": None, "target": "rate", "time": "hour"}
PLOTS = {
    "groups": lambda con: plot.groups(con, "t", features=FEATURES, label="segment", factors=ROLES["factors"]),
    "by": lambda con: plot.groups(con, "t", features=FEATURES, by="machine", label="segment", axes="pca"),
    "one feature": lambda con: plot.groups(con, "t", features="speed", label="segment", factors="machine"),
    "density": lambda con: plot.density(con, "t", features=FEATURES, where={"segment": ODD["A"]}),
    "qq": lambda con: plot.qq(con, "t", features=FEATURES, where={"MACHINE": "Press"}),
    "pareto": lambda con: plot.pareto(con, "t", ["segment", "plant"]),
    "archetypoids": lambda con: plot.archetypoids(con, "t", 3, **NAMES),
    "bag": lambda con: plot.bag(con, "m", "t", "P003", axes="features"),
    "explanation": lambda con: plot.explanation(con, "m", "t", "P003"),
    "confusion": lambda con: plot.confusion(con, "m", "t"),
    "calibration": lambda con: plot.calibration(con, "m", "t"),
    "compare": lambda con: plot.compare(con, "t", **NAMES, methods=["evidence", "lda"], folds=2),
    "reasons for a number": lambda con: plot.explanation(con, "rate", "t", "P003"),
    "predictions": lambda con: plot.calibration(con, "rate", "t"),
    "compare numbers": lambda con: plot.compare(con, "t", **NUMBER, methods=["evidence"], folds=2),
    "bag in time": lambda con: plot.bag(con, "timed", "t", "P003"),
    "reasons in time": lambda con: plot.explanation(con, "timed", "t", "P003"),
    "confusion in time": lambda con: plot.confusion(con, "timed", "t"),
    "calibration in time": lambda con: plot.calibration(con, "timed", "t"),
}


@pytest.fixture(scope="module")
def con():
    frame = plants().replace({"segment": ODD}).rename(columns={"waste": FEATURES[1]})
    frame.loc[::50, "speed"] = np.nan
    frame["rate"] = 10 + frame.index // 24 % 3 + frame.index // 24 / 100
    frame["trend"] = np.sin(frame.index) + np.where(frame.index // 24 % 3, 1, -1) * (frame.hour - 11.5)
    with fpduck.connect() as connection:
        connection.from_df(frame).create("t")
        fit(connection, "t", features=FEATURES)
        fit(connection, "t", model="rate", **NUMBER)
        fit(connection, "t", model="timed", features=["trend"], time="hour")
        yield connection


def drawn_texts(figure, monkeypatch):
    """Each text that is really drawn, and its box."""
    found, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            found[id(text)] = text.get_text(), text.get_window_extent(renderer)

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        canvas.draw()
    return list(found.values())


def assert_readable(figure, monkeypatch):
    texts = drawn_texts(figure, monkeypatch)
    assert texts
    for (one, box), (other, other_box) in itertools.combinations(texts, 2):
        assert not box.padded(-1).overlaps(other_box.padded(-1)), (one, other)
    for text, box in texts:
        assert all(figure.bbox.padded(2).contains(*corner) for corner in box.corners()), text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_is_readable_and_leaves_the_style_alone(con, name, monkeypatch):
    before = matplotlib.rcParams.copy()
    figure = PLOTS[name](con)
    assert isinstance(figure, Figure)
    assert_readable(figure, monkeypatch)
    assert matplotlib.rcParams.copy() == before


def test_names_are_drawn_as_they_are_spelt(con):
    figure = PLOTS["bag"](con)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    for name in (*ODD.values(), FEATURES[1]):
        assert f">{name.replace('<', '&lt;').replace('>', '&gt;')}</text>" in svg.getvalue()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_many_classes_with_long_names_stay_readable(monkeypatch):
    names = [f"a rather long name for the class numbered {k}" for k in range(40)]
    label = np.arange(400) % 40
    figure = charts.confusion(names, label, np.where(label % 7, label, -1), {"": np.ones(400, int)})
    assert_readable(figure, monkeypatch)
    shown = [text.get_text() for text in figure.axes[0].get_xticklabels()]
    assert len(set(shown)) == 34 and shown[-2:] == ["8 more", "no verdict"]


@pytest.mark.parametrize("kind", ["lda", "pca"])
def test_axes_equal_scikit_learns(kind):
    x, label = load_iris(return_X_y=True)
    expected = (
        LinearDiscriminantAnalysis().fit_transform(x, label)
        if kind == "lda"
        else PCA(2).fit_transform(scale(x))
    )
    x = np.column_stack([x * [1e-9, 1, 1e9, 1], np.full(150, 0.1)])
    points = plane(kind, moments_of(label, x, np.ones(150), 3), tuple("abcde"), (0, 1)).project(x)
    assert np.abs(np.corrcoef(points.T, expected.T)[[0, 1], [2, 3]]) == pytest.approx(1, abs=1e-6)


def test_a_wild_value_does_not_shrink_the_cloud(con):
    frame = plants()
    frame.loc[5, "speed"] = 1e12
    figure = plot.groups(con, frame, features=ROLES["features"], label="segment", axes="features")
    assert 130 < figure.axes[0].get_xlim()[1] < 250


def test_features_that_no_row_has_together_can_be_drawn(con):
    frame = plants().assign(speed=lambda rows: rows.speed.where(rows.hour < 9))
    frame["waste"] = frame.waste.where(frame.speed.isna())
    assert plot.density(con, frame, features=ROLES["features"]).axes[0].collections


def test_the_bars_of_an_explanation_add_up_to_the_log_odds(con):
    total = con.sql("SELECT sum(support) FROM fp_explain('m', 't') WHERE plant = 'P003'").fetchall()[0][0]
    assert sum(bar.get_width() for bar in PLOTS["explanation"](con).axes[0].patches) == pytest.approx(total)


def test_the_bars_for_a_number_lead_from_the_baseline_to_the_prediction(con):
    query = "SELECT sum(support) FROM fp_explain('rate', 't') WHERE plant = 'P003' AND reason <> 'baseline'"
    bars = PLOTS["reasons for a number"](con).axes[0].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(con.sql(query).fetchall()[0][0])


def test_the_coverage_that_is_drawn_is_that_of_evaluate(con):
    bars = PLOTS["predictions"](con).axes[2].patches
    coverage = rows_of(fpduck.evaluate(con, "rate", "t"))[0]["coverage"]
    assert np.mean([bar.get_height() for bar in bars]) == pytest.approx(coverage)


def test_a_long_name_breaks_between_its_words():
    assert style.plain("pressurized_chamber_pressure", 22, 2) == "pressurized_chamber_\npressure"
    assert style.plain("w" * 40, 12, 2) == "wwwwwwww…www"


def test_the_papers_rule_has_a_matrix_per_stage(con):
    fit(con, plants(), "paper", "staged")
    new = plants(seed=1)
    new.loc[new.plant < "P012", "shift"] = "weekend"
    lines = rows_of(fpduck.confusion(con, "staged", new))
    stages = sorted({line["stage"] for line in lines} - {None})
    figure = plot.confusion(con, "staged", new)
    assert len(stages) > 1
    assert [ax.get_title("left") for ax in figure.axes] == ["All stages", *(f"Stage {n}" for n in stages)]
    for ax, stage in zip(figure.axes[1:], stages):
        bags = sum(line["bags"] for line in lines if line["stage"] == stage)
        assert sum(int(text.get_text()) for text in ax.texts) == bags


def test_a_bag_from_a_file_with_a_key_of_two_columns(con, tmp_path):
    frame = plants().assign(year=2024)
    fit(con, frame, model="pairs", bag=["plant", "year"])
    frame.drop(columns="segment").to_csv(tmp_path / "new.csv", index=False)
    figure = plot.bag(con, "pairs", tmp_path / "new.csv", ("P004", 2024))
    assert len(figure.axes) == 4 and ": B (" in figure.get_suptitle()


def test_colours_stay_apart_for_colour_blind_readers():
    """By the matrices of Viénot, Brettel and Mollon (1999) for protanopia and deuteranopia."""
    protan = [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]]
    deutan = [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]]

    def closest_pair(colours):
        linear = np.array([to_rgb(colour) for colour in colours]) ** 2.2
        views = [(linear @ np.transpose(matrix)).clip(0, 1) ** (1 / 2.2) for matrix in (protan, deutan)]
        return min(np.linalg.norm(a - b) for seen in views for a, b in itertools.combinations(seen, 2))

    assert closest_pair(style.COLOURS) > 2 * closest_pair(matplotlib.colormaps["tab10"].colors[:6])
    assert len(set(style.MARKERS)) == len(style.COLOURS)


def test_a_date_may_be_given_as_pandas_has_it(con):
    dated = con.from_df(plants()).select("* REPLACE (DATE '2020-01-01' + plant[2:]::INT AS plant)")
    fit(con, dated, model="dated")
    day = pd.Timestamp("2020-01-05")
    for key in (day, day.date(), day.to_datetime64(), "2020-01-05"):
        assert ": B (" in plot.bag(con, "dated", dated, key, most=1).get_suptitle()
    assert plot.qq(con, dated, features="speed", where={"plant": day}).axes


def test_long_titles_are_told_apart():
    texts = [f"{'a=long level, ' * 8}gear={gear}, fuel=regular" for gear in ("manual", "automatic")]
    manual, automatic, short = style.distinct([*texts, "short"], 28, 3)
    assert "gear=manual" in manual and "gear=automatic" in automatic and short == "short"
    assert len(set(style.distinct([f"{'x' * 99}{middle}{'x' * 99}" for middle in "ab"], 28, 3))) == 2


def test_refusals(con):
    refused(lambda: plot.bag(con, "m", "t", "nobody"), "no bag", "nobody")
    refused(lambda: plot.bag(con, "m", "nowhere", "P003"), "nowhere")
    refused(lambda: plot.bag(con, "rate", "t", "P003"), "predicts a number", "plot.explanation")
    refused(lambda: plot.confusion(con, "rate", "t"), "predicts a number", "plot.calibration")
    refused(lambda: plot.bag(con, "n", "t", "P003"), "no model")
    refused(lambda: plot.explanation(con, "m", "t", ("P003", 1)), "one value for each")
    refused(lambda: plot.groups(con, "t", features=FEATURES, axes="lad"), "Did you mean 'lda'")
    refused(lambda: plot.qq(con, "t", features=FEATURES, where={"machine": "pres"}), "Did you mean 'press'")
    refused(lambda: plot.density(con, "t", features="speed"), "two directions")
    refused(lambda: plot.confusion(con, "m", con.sql("FROM t LIMIT 0")), "nothing to draw")


def test_without_the_extra_one_line_says_how_to_install_it():
    script = """
import sys, fpduck
sys.modules["matplotlib"] = None
for use in (lambda: fpduck.plot, lambda: fpduck.report(None, "t", bag="b", label="l")):
    try:
        use()
    except fpduck.MissingExtraError as error:
        print(error)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert shown.count('pip install ".[plot]"') == len(shown.splitlines()) == 2
