"""Draws the guides' pictures from the guides' own tables:  python -m docs.pictures"""

from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

import fpduck
from fpduck.plot.style import BLUE, COLOURS, FAINT, INK, MUTED, ORANGE, canvas
from tests.examples import outputs

HERE = Path(__file__).resolve().parent


@contextmanager
def picture(name, title, x="", y="", height=2.8):
    figure, [ax] = canvas(1, 7.5, height)
    ax.set(xlabel=x, ylabel=y)
    ax.set_title(title, loc="left", color=INK)
    yield ax
    figure.savefig(HERE / f"{name}.png", dpi=100, metadata={"Software": None})


def label_months(ax):
    ax.xaxis.set_major_locator(locator := AutoDateLocator())
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def by_regime(ax, rows, feature):
    for (regime, part), colour in zip(rows.groupby("regime"), COLOURS):
        ax.plot(part.day, part[feature], ".", color=colour, markersize=4, label=regime)
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    label_months(ax)


def failures(con):
    engine, day = con.execute("FROM failures WHERE day >= '2020-10-01' ORDER BY day, engine").fetchone()
    rows = con.execute("FROM readings WHERE engine = ? AND day - ? BETWEEN -200 AND 60", [engine, day]).df()
    with picture("failures-readings", f"{engine} fails at the dashed line", y="vibration, mm/s") as ax:
        by_regime(ax, rows, "vibration")
        ax.axvline(day, color=MUTED, linestyle="--", linewidth=1)

    prices = con.sql("FROM prices WHERE threshold BETWEEN 0.001 AND 1 ORDER BY threshold").df()
    best = prices.loc[prices.cost.idxmin()]
    with picture(
        "failures-cost", "What each threshold would have cost", "inspect from this risk on", "cost"
    ) as ax:
        ax.step(prices.threshold, prices.cost, color=BLUE)
        ax.plot(best.threshold, best.cost, "o", color=ORANGE)
        ax.set(xscale="log", ylim=(0, None))
        ax.xaxis.set_major_formatter("{x:g}")


def quality(con):
    days = con.sql("FROM fp_predict('punctuality', 'unseen', keep := ['on_time'])").df()
    inside = days.on_time.between(days.low, days.high)
    with picture("quality-predictions", "Days that the fit never saw", "predicted", "% on time", 3.4) as ax:
        ax.axline((70, 70), slope=1, color=FAINT)
        for part, style, colour, name in (inside, ".", BLUE, "within"), (~inside, "x", ORANGE, "outside"):
            ax.plot(
                days.prediction[part], days.on_time[part], style, color=colour, label=f"{name} its interval"
            )
        ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))

    effects = con.sql("FROM fp_effects('punctuality') LIMIT 5").df()
    names = [f"{e.feature}, {e.summary}: {round(e.low, 3):.3g} → {e.high:.3g}" for e in effects.itertuples()]
    with picture("quality-effects", "What goes with a poor day", "change in % on time", height=2.4) as ax:
        ax.barh(range(len(names)), effects.effect, height=0.6, color=BLUE, tick_label=names)
        ax.invert_yaxis()


def monitoring(con):
    with picture("monitoring-fuel", "E007 burns more in cruise from December", y="fuel flow, kg/h") as ax:
        by_regime(
            ax, con.sql("FROM readings WHERE engine = 'E007' AND day >= '2020-07-01'").df(), "fuel_flow"
        )

    days = con.sql("""
        WITH usual AS (SELECT regime, avg(oil_pressure) AS usual FROM first_half GROUP BY regime)
        SELECT day, avg(oil_pressure - usual) AS shift FROM readings JOIN usual USING (regime)
        GROUP BY day ORDER BY day""").df()
    [since] = con.execute(
        "SELECT since FROM fp_drift('usual', 'second_half') WHERE feature = 'oil_pressure'"
    ).fetchone()
    title = "The fleet's oil pressure, and the date that fp_drift finds"
    with picture("monitoring-drift", title, y="kPa above the usual") as ax:
        ax.plot(days.day, days["shift"], color=BLUE, linewidth=1)
        ax.axvline(since, color=MUTED, linestyle="--", linewidth=1)
        label_months(ax)


def operating():
    boxes = {
        "readings,\nfailures": (0, 0.5),
        "latest": (1, 1),
        "risks": (2, 1),
        "snapshot": (3, 1),
        "dashboard": (4, 1),
        "history": (1, 0),
        "waiting\nversion": (2, 0),
        "current\nversion": (3, 0),
    }
    arrows = [(0, 1, ""), (1, 2, "fp_predict"), (2, 3, "publish"), (3, 4, "")]
    arrows += [(0, 5, ""), (5, 6, "fp_update"), (6, 7, "fp_promote"), (7, 2, "")]
    with picture("operating-flow", "Each month (above), and now and then (below)", height=2.2) as ax:
        ax.set(xlim=(-0.35, 4.35), ylim=(-0.35, 1.35))
        ax.set_axis_off()
        frame = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": BLUE}
        texts = [ax.text(*at, name, ha="center", va="center", bbox=frame) for name, at in boxes.items()]
        places = list(boxes.values())
        for a, b, call in arrows:
            ends = {"patchA": texts[a].get_bbox_patch(), "patchB": texts[b].get_bbox_patch()}
            ax.annotate("", places[b], places[a], arrowprops={"arrowstyle": "->", "color": MUTED, **ends})
            ax.text(places[a][0] + 0.5, places[a][1] + 0.07, call, ha="center", size=8, color=MUTED)


for draw in failures, quality, monitoring:
    page = (HERE.parent / f"{draw.__name__}.md").read_text(encoding="utf-8")
    with TemporaryDirectory() as folder, chdir(folder), fpduck.connect() as connection:
        list(outputs(page, connection))
        draw(connection)
operating()
