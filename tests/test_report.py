import html
import inspect
import json
import os
import re
import shutil
import subprocess
from datetime import timedelta

import numpy as np
import pytest

import fpduck
from fpduck import api, cli
from fpduck.reporting import wording
from fpduck.reporting.faults import originals
from fpduck.reporting.over_time import traces
from tests.plants import ROLES, plants, refused, rows_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
WINDOWS = {"bag": ["engine", "as_of"], "time": "day", "factors": ["regime"]}
WINDOWS |= {"features": ["exhaust_temp", "vibration", "oil_pressure"]}


def text_of(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


class Page(dict):
    """The text of each section and tile, and the cells of each table, by id."""

    def __init__(self, path):
        self.markup = page = path.read_text()
        found = re.findall(r'(?=<(section|strong) id="(\w+)">(.*?)</\1>)', page, re.DOTALL)
        super().__init__({name: text_of(part) for _, name, part in found})
        assert not re.search(r"\b(nan|None\b(?! is)|inf)\b", " ".join(self.values()))
        self.tables = {
            name: [
                list(map(text_of, re.findall("<t[hd].*?>(.*?)</t[hd]>", row, re.DOTALL)))
                for row in body.split("<tr>")[1:]
            ]
            for name, body in re.findall(r'<table id="(\w+)">.*?<tbody>(.*?)</tbody>', page, re.DOTALL)
        }
        self.pictures = re.findall('alt="(.*?)"', page)


@pytest.fixture
def report(con, tmp_path):
    def make(source, roles=ROLES, **arguments):
        return Page(
            fpduck.report(con, source, **{"folds": 2, **roles, **arguments}, out=tmp_path / "page.html")
        )

    return make


def assert_shows(text, *values):
    """The text has just these numbers, each rounded to the digits that it shows."""
    shown = re.findall(r"(?<![\w.])[-−]?\d[\d,]*(?:\.\d+)?%?", text)
    assert len(shown) == len(values), text
    for figure, value in zip(shown, values):
        digits = figure.replace(",", "").replace("−", "-").rstrip("%")
        slack = 0.5001 * 10.0 ** -len(digits.partition(".")[2])
        assert float(digits) == pytest.approx(value * (100 if "%" in figure else 1), abs=slack), text


def one(con, query):
    return con.sql(query).fetchall()[0]


def fleet(con, outcome="event", horizon=40, bias=0):
    """The view `windows`. With `bias`, the oil gauges read high from 2021."""
    con.sql(f"""
        CREATE TABLE readings AS
        SELECT * REPLACE (oil_pressure + {bias} * (day >= '2021-01-01')::INT AS oil_pressure)
        FROM fp_simulate_fleet(engines := 60) WHERE dayofyear(day) % 2 = 0;
        CREATE TABLE failures AS FROM fp_simulate_fleet('failures', engines := 60);
        CREATE VIEW windows AS FROM fp_windows('readings', 'engine', 'day', INTERVAL 20 DAY,
            every := INTERVAL 30 DAY, events := 'failures', horizon := INTERVAL {horizon} DAY,
            outcome := '{outcome}')""")


def assert_effects_are_checkable(con, page, source, bag, outcome, code=None):
    """Against fp_effects of the model 'm', and a GROUP BY. Only averages are looked up."""
    effects = [line for line in rows_of(fpduck.effects(con, "m")) if line["class"] == code]
    checked = []
    for name, step, effect, count in page.tables["effects"]:
        if named := re.fullmatch(r"(\w+) average(?: where (.*))?", name):
            feature, levels = named.groups()
            (line,) = [
                e for e in effects if (e["feature"], e["summary"], e["levels"]) == (feature, "mean", levels)
            ]
            assert_shows(step, line["high"] - line["low"])
            assert_shows(effect, line["effect"] * (1 if code is None else 100))
            if cut := re.search(r"above (\S+),", count):
                where, _, count = count.rpartition(":")
                tests = [f"{factor} = '{level}'" for factor, level in re.findall(r"(\w+)=(\w+)", where)]
                above, others = con.sql(f"""
                    SELECT avg(y), count(*) FROM (
                        SELECT avg({feature}) > {cut[1]} + 1e-9 AS above,
                               any_value({outcome})::DOUBLE AS y
                        FROM {source} WHERE {" AND ".join(["true", *tests])} GROUP BY {bag})
                    WHERE y IS NOT NULL AND above IS NOT NULL
                    GROUP BY above ORDER BY above DESC""").fetchall()
                assert_shows(count, *above, float(cut[1]), *others)
                checked.append(feature)
    return checked


def test_a_rare_class_in_time_shows_what_sql_finds(con, report):
    fleet(con, bias=12)
    roles = {**WINDOWS, "label": "event"}
    page = report("windows", roles)
    fpduck.backtest(con, "windows", **roles, folds=2, positive=True).create("verdicts")
    bags, events, expected, gap = one(
        con, "SELECT count(*), sum(label::INT), sum(positive_probability), max(gap) FROM verdicts"
    )
    assert gap == 40 and "a gap of 40 days" in page["time"]

    def top(share, rows="verdicts"):
        return one(
            con,
            f"""
            SELECT count(*), sum(label::INT) FROM (
                FROM {rows} QUALIFY row_number() OVER (ORDER BY positive_probability DESC)
                    <= ceil({share} * count(*) OVER ()))""",
        )

    def skill(rows):
        return one(
            con,
            f"""
            WITH base AS (SELECT avg(label::INT) AS rate, count(*) AS n FROM {rows})
            SELECT 1 - sum(ln(greatest(abs((NOT label)::INT - positive_probability), 1 / (n + 1))))
                     / sum(ln(if(label, rate, 1 - rate))) FROM {rows}, base""",
        )[0]

    inspected, found = top(0.05)
    lead = re.search("Inspecting the top .* with event = true.* at random would find \\S+", page["verdict"])[
        0
    ]
    assert_shows(lead, 0.05, found / events, found, events, inspected, 0.05)
    assert found / events > 0.3 and "right" not in page["verdict"]
    assert_shows(page["expected"], expected)
    assert_shows(page["skill"], skill("verdicts"))
    for row, share in zip(page.tables["tops"], (0.05, 0.1, 0.2, 0.5), strict=True):
        inspected, found = top(share)
        assert_shows(" ".join(row), share, inspected, found, found / events, found / inspected)
    for row, cost in zip(page.tables["thresholds"], (5, 20, 100), strict=True):
        threshold = float(row[1].split("%")[0]) / 100
        alarms, found = one(
            con, f"SELECT count(*), sum(label::INT) FROM verdicts WHERE positive_probability >= {threshold}"
        )
        paid = cost * (events - found) + alarms - found
        assert_shows(
            " ".join(row), cost, threshold, alarms, found, events - found, 1 - paid / (cost * events)
        )
        (least,) = one(con, f"SELECT min(cost) FROM fp_thresholds('verdicts', true, miss_cost := {cost})")
        assert paid <= 1.1 * least
    for fold, row in enumerate(page.tables["periods"]):
        rows = f"(FROM verdicts WHERE fold = {fold})"
        first, last, count, own = one(
            con, f"SELECT min(as_of), max(as_of), count(*), sum(label::INT) FROM {rows}"
        )
        assert row[0] == f"{first} to {last}"
        assert_shows(" ".join(row[1:]), count, own, top(0.05, rows)[1] / own, skill(rows))
    assert f"The {bags:,} bags from " in text_of(page.markup)

    (fitted,) = rows_of(fpduck.fit(con, "m", "windows", **roles))
    assert f"picked at random the skill is {fitted['cv_skill']:.2f}" in page["time"]
    checked = assert_effects_are_checkable(con, page, "windows", "engine, as_of", "event", True)
    assert checked and set(checked) <= {"exhaust_temp", "vibration"}

    (start,) = one(con, "SELECT min(as_of) FROM verdicts")
    fpduck.fit(con, "early", con.sql(f"FROM windows WHERE as_of < '{start}'"), **roles)
    later = con.sql(f"FROM windows WHERE as_of >= '{start}' AND event IS NOT NULL")
    (line,) = rows_of(fpduck.drift(con, "early", later).filter("feature = 'oil_pressure'"))
    ((feature, shift, spread, since),) = page.tables["drift"]
    assert (feature, since[:10]) == ("oil_pressure", str(line["since"]))
    assert_shows(f"{shift} {spread} {since[10:]}", line["shift"], line["spread_ratio"], line["shift_since"])
    assert "Typical traces in time" in page.pictures


def test_a_number_shows_what_sql_finds(con, report):
    frame = plants(bags=150, rows=12, classes="A")
    frame["rate"] = np.repeat(np.random.default_rng(0).normal(50, 5, 150).round(1), 12)
    frame["speed"] += 0.15 * frame.rate
    con.from_df(frame).create("t")
    roles = {**ROLES, "label": None, "target": "rate"}
    page = report("t", roles, coverage=0.8)
    fpduck.cross_validate(con, "t", **roles, folds=2, coverage=0.8).create("verdicts")
    mae, rmse, baseline, naive, coverage, width = one(
        con,
        """
        SELECT avg(abs(target - prediction)), sqrt(avg((target - prediction) ** 2)), stddev_pop(target),
               avg(abs(target - (SELECT avg(target) FROM verdicts))),
               avg((target BETWEEN low AND high)::INT), median(high - low) FROM verdicts""",
    )
    summary = re.search(r"It works\..*skill,", page["verdict"])[0]
    assert_shows(summary, mae, naive, mae, rmse, baseline, coverage, 0.8, width, 1 - (rmse / baseline) ** 2)
    worst = con.sql(
        "SELECT plant, target, prediction, low, high FROM verdicts ORDER BY abs(target - prediction) DESC"
    )
    for row, (plant, *numbers) in zip(page.tables["misses"], worst.fetchall()[:6], strict=True):
        assert row[0] == plant
        assert_shows(" ".join(row[1:]), *numbers)
    fpduck.fit(con, "m", "t", **roles)
    assert assert_effects_are_checkable(con, page, "t", "plant", "rate") == ["speed"]
    assert page.pictures[0].startswith("Predicted against actual")


def test_a_heavy_tailed_counter_is_counted_as_it_is(con, report):
    random = np.random.default_rng(0)
    frame = plants(bags=600, rows=3, classes="A")
    errors = np.where(random.random(600) < 0.08, np.ceil(random.lognormal(4, 2, 600)), 0)
    frame["errors"], frame["segment"] = (
        np.repeat(errors, 3),
        np.repeat(random.random(600) < 0.01 + 0.6 * (errors > 0), 3),
    )
    con.from_df(frame).create("t")
    page = report("t", features=["errors", "speed"], miss_cost=12)
    fpduck.fit(con, "m", "t", **{**ROLES, "features": ["errors", "speed"]})
    assert "errors" in assert_effects_are_checkable(con, page, "t", "plant", "segment", True)
    assert [row[0] for row in page.tables["thresholds"]] == ["12 false alarms"]


def test_it_finds_what_was_planted(con, report):
    frame = plants(bags=90).assign(
        idle=lambda rows: np.random.default_rng(1).normal(size=len(rows)), flat=3.0
    )
    frame.loc[frame.plant == "P007", "segment"] = "A"
    frame.loc[frame.plant == "P011", "idle"] += 6
    frame.loc[:4, "speed"], frame.loc[100, "idle"], frame.loc[200, "machine"] = np.nan, 9999, None
    frame.loc[300, "shift"], frame.loc[400, "segment"] = " DAY", None
    frame["twin"] = 32 - 1.8 * frame.idle
    roles = {**ROLES, "features": ["speed", "waste", "idle", "flat", "twin"]}
    page = report(frame, roles, folds=None)
    fpduck.cross_validate(con, frame, **roles).create("verdicts")
    con.sql(
        "CREATE VIEW marks AS SELECT *, (label IS NOT DISTINCT FROM prediction)::INT AS mark FROM verdicts"
    )
    (accuracy,), (sure, sure_right) = (
        one(con, "SELECT avg(mark) FROM marks"),
        one(con, "SELECT count(*), avg(mark) FROM marks WHERE probability >= 0.9"),
    )
    (balanced,) = one(con, "SELECT avg(mark) FROM (SELECT avg(mark) AS mark FROM marks GROUP BY label)")
    summary = re.search(r"It works\..*90% sure", page["verdict"])[0]
    assert_shows(summary, accuracy, 31 / 90, accuracy, balanced, sure_right, sure, 0.9)
    assert re.search("follow “(speed|waste)” and “(speed|waste)” most", page["drivers"])
    assert page.tables["misses"][0][:2] == ["P007", "A"]
    assert any(row[0] == "P011" and re.search("idle|twin", row[2]) for row in page.tables["unusual"])
    findings = ["5 values in “speed”", "9,999 in P004", "“flat”", "“idle” and “twin”", "“machine” (1 row)"]
    for finding in [*findings, "NULL label", "DAY"]:
        assert finding in page["faults"]


def test_a_model_that_fails_on_later_bags_says_so_first(report):
    """The classes come in runs. The tool's wear tells which run a bag is in, but nothing of the next."""
    frame = plants(bags=240, rows=4, classes="A")
    bag = frame.index // 4
    frame = frame.assign(
        segment=np.where(bag // 15 % 2, "good", "bad"), waste=bag + 0.01 * frame.waste, hour=frame.index
    )
    verdict = report(frame, time="hour", features=["waste"], factors=[])["verdict"]
    forward, random = re.match(
        r"How well does it work\? Clearly worse on later bags. Its skill is (\S+) .* against (\S+) on",
        verdict,
    ).groups()
    assert float(forward) < 0.1 and float(random) > 0.3 and "It works" not in verdict


def test_traces_are_quartiles_of_the_bags_means(con):
    con.from_df(plants(bags=300, rows=6)).create("t")
    data = api.read(con, "t", **ROLES, time="hour")
    cells = data.codes[:, 0] == data.vocabulary.levels[0].index("press")
    expected = con.sql("""
        SELECT hour - 5, unnest(quantile_cont(speed, [0.25, 0.5, 0.75])) AS quartile FROM t
        WHERE segment = 'B' AND machine = 'press' GROUP BY hour ORDER BY ALL""").fetchall()
    times, *quartiles = traces(data, 0, cells, data.label)[1]
    assert np.column_stack([times.repeat(3), np.ravel(quartiles, "F")]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05]])
def test_noise_is_called_noise(report, shares):
    frame = plants(bags=200, rows=6, classes="A")
    frame["segment"] = np.repeat(np.random.default_rng(0).choice(["x", "y"], 200, p=shares), 6)
    page = report(frame)
    assert page["verdict"].startswith("How well does it work? Not clearly better than guessing.")
    assert "no clear skill" in page["drivers"] and "effects" not in page.tables


def test_balanced_weights_are_judged_with_every_class_equal(report):
    frame = plants(bags=200, rows=6, classes="A").assign(segment=lambda rows: rows.index // 6 % 4 == 0)
    frame["speed"] += 1.5 * frame.segment
    verdict = report(frame, options={"class_weight": "balanced"})["verdict"]
    assert re.search(r"It works\..* of the time when every class counts equally.* then right 50%", verdict)


def test_four_bags_are_too_few_to_tell(report):
    frame = plants(bags=4, classes="AB").assign(speed=lambda rows: rows.speed + 5 * (rows.segment == "B"))
    assert "Too few bags to tell." in report(frame)["verdict"]


def test_a_copy_is_found_in_any_units_and_a_wild_row_makes_none(con):
    frame = plants().assign(twice=lambda rows: 2 * rows.speed)
    frame.loc[7, ["speed", "twice", "waste"]] = 1e9, 2e9, 1e9
    assert originals(api.read(con, frame, bag="plant", features=["speed", "twice", "waste"])).tolist() == [
        0,
        0,
        2,
    ]


def test_wording_keeps_the_digits_that_matter():
    assert [wording.counted(count, "point") for count in (0.9, 1.7)] == ["1 point", "2 points"]
    assert list(map(wording.percent, (0, 0.0042, 0.31, 0.9963, 1))) == ["0%", "0.42%", "31%", "99.6%", "100%"]
    assert list(map(wording.duration, (30, 1 / 24, 5 / 1440))) == ["30 days", "1 hour", "5 minutes"]
    assert wording.apart(1e9 + 0.25, 1e9 + 0.5) == ("1,000,000,000.25", "1,000,000,000.5")
    assert wording.apart(173.2, 0) == ("173", "0") and wording.apart(2e-12, 3e-12) == ("2e-12", "3e-12")


@pytest.mark.parametrize(
    ("frame", "arguments"),
    [
        (plants(bags=4, rows=1, classes="AB"), {}),
        (plants(bags=13).assign(speed=1.0, waste=np.nan), {"factors": []}),
        (plants(bags=14), {"features": []}),
        (plants(), {"method": "paper", "time": "hour"}),
        (plants().assign(site=lambda rows: rows.index // 96), {"method": "fpm", "split_by": "site"}),
        (plants(bags=12).assign(hour=lambda rows: rows.index), {"time": "hour"}),
        (plants(bags=60, rows=4, classes="ABCDEFGHIJ"), {"positive": "c"}),
    ],
    ids=[
        "four rows",
        "idle features",
        "no features",
        "no probabilities",
        "rows",
        "short history",
        "one of many",
    ],
)
def test_odd_sources_and_other_methods_give_a_page(report, frame, arguments):
    assert re.search(r"was right \d+% of the time|finds \d+% of", report(frame, **arguments)["verdict"])


def test_options_reach_the_reading(report):
    frame = plants(bags=12).replace({"shift": {"day": "mW", "night": "MW"}})
    assert "Constant factors" in report(frame)["faults"]
    assert "Constant factors" not in report(frame, options={"exact_levels": True})["faults"]


def test_it_takes_the_arguments_that_the_calls_declare():
    declared = {*fpduck.CALLS["cross_validate"].arguments, *fpduck.CALLS["backtest"].arguments}
    assert declared < inspect.signature(fpduck.report).parameters.keys()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--label segment --positive B --gap 12 --miss-cost 3", "a gap of 12 in hour"),
        ("--target rate --gap 12 --coverage 0.5", "their 50% interval"),
    ],
)
def test_the_command_takes_time(tmp_path, flags, words):
    frame = plants(bags=60, rows=4).assign(
        hour=lambda rows: rows.index, rate=lambda rows: rows.index // 4 % 3 * 1.5
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags += " --bag plant --time hour --factors machine --features speed waste --folds 2"
    assert (
        cli.main(["report", str(tmp_path / "rows.csv"), *flags.split(), "--out", str(tmp_path / "a.html")])
        == 0
    )
    page = Page(tmp_path / "a.html")
    assert words in page["verdict"] + page["time"] and len(page.tables["periods"]) == 2


def test_it_reads_a_read_only_database_and_row_order_does_not_matter(tmp_path):
    pages = []
    for order in ("ASC", "DESC"):
        with fpduck.connect(path := tmp_path / f"{order}.duckdb") as con:
            con.from_df(plants()).order(f"speed {order}").create("t")
        with fpduck.connect(path, read_only=True) as con:
            page = fpduck.report(con, "t", **ROLES, folds=2, out=tmp_path / "page.html").read_text()
            assert con.sql("SELECT table_name FROM information_schema.tables").fetchall() == [("t",)]
        pages.append(re.sub('src=".*?"|Made by fpduck on .{10}', "", page))
    assert pages[0] == pages[1]


def test_the_command(tmp_path, capsys):
    plants().drop(columns="hour").to_csv(source := tmp_path / "rows.csv", index=False)
    words = ["report", str(source), "--bag", "plant", "--label", "segment", "--out"]
    assert cli.main([*words, str(tmp_path / "page.html"), "--title", "Plants & lines"]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "<h1>Plants &amp; lines</h1>" in page and "rows.csv" in page and str(tmp_path) not in page
    before = source.read_bytes()
    assert cli.main([*words, str(source)]) == 2 and source.read_bytes() == before
    assert "End the name in .html" in capsys.readouterr().err


def test_a_refusal_leaves_the_earlier_page(con, tmp_path):
    (out := tmp_path / "page.html").write_text("earlier")

    def attempt(source, **arguments):
        return lambda: fpduck.report(con, source, **{**ROLES, "out": out, **arguments})

    refused(attempt(plants(classes="A")), "one class")
    refused(attempt(plants(), label="segmnt"), "Did you mean 'segment'")
    refused(attempt(plants(), label=None), "label")
    refused(attempt(plants(), folds=1), "folds")
    refused(attempt(plants(), postive="A"), "Did you mean 'positive'")
    refused(attempt(plants(), positive="Z"), "no class")
    refused(attempt(plants(), miss_cost=10), "positive")
    refused(attempt(plants(), miss_cost=-1, positive="A"), "miss_cost")
    refused(attempt(plants(), gap=3), "time")
    refused(attempt(plants(), gap=3, time="hour"), "restarts in each bag")
    refused(attempt(plants(), gap=timedelta(3), time="hour"), "as a number")
    refused(attempt(plants(), out=tmp_path / "absent" / "page.html"), "no folder")
    assert out.read_text() == "earlier" and os.listdir(tmp_path) == ["page.html"]


PROBE = """<!DOCTYPE html><iframe src="page.html" width="700" height="900" onload="
    const page = this.contentDocument;
    document.body.textContent = JSON.stringify({
        title: page.title,
        text: page.body.innerText,
        tags: [...page.querySelectorAll('*')].map(element => element.localName),
        addresses: [...page.querySelectorAll('[src], [href]')].map(e => (e.src || e.href).slice(0, 5)),
        fetched: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
        widths: [...page.images].map(image => image.naturalWidth),
        broken: [...page.querySelectorAll('th')].filter(c => /^pressure_/.test(c.innerText)).map(cell => {
            const range = page.createRange();
            range.setStart(cell.firstChild, 0);
            range.setEnd(cell.firstChild, cell.firstChild.data.trim().length);
            return range.getClientRects().length > 1;
        }),
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    })"></iframe>"""


def test_in_a_browser_with_no_network_names_stay_text(con, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH: run .ci/browser")
    names = {
        "segment": "</title><i>s</i>",
        "plant": '"><u>p</u>',
        "speed": "$a^$ {{7*7}}",
        "machine": "機械 &amp;",
        "waste": "pressure_of_the_second_polishing_chamber_in_kilopascals",
    }
    frame = plants().replace(
        {"segment": {"A": "<b>x</b>", "B": "<script>document.title=1</script>", "C": "\x07" + "w" * 200}}
    )
    frame.loc[frame.plant == "P001", ["plant", "segment"]] = "<img src=x>", "<b>x</b>"
    roles = {"bag": names["plant"], "label": names["segment"], "factors": names["machine"]}
    fpduck.report(
        con,
        frame.rename(columns=names),
        **roles,
        features=[names["speed"], names["waste"]],
        out=tmp_path / "page.html",
    )
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    for name in (*names.values(), "<b>x</b>", "<img src=x>", "<script>document.title=1</script>"):
        assert name in seen["text"]
    assert names["segment"] in seen["title"]
    assert not {"b", "i", "u", "script", "link"} & set(seen["tags"])
    assert set(seen["addresses"]) == {"data:"} and seen["fetched"] == []
    assert len(seen["widths"]) == 4 and min(seen["widths"]) > 0
    assert seen["overflow"] == 0
    assert seen["broken"] and not any(seen["broken"])


def test_a_backtest_leaves_the_leaks_to_the_fit_and_names_its_forward_skill(con, report, monkeypatch):
    rows = plants(bags=90, rows=6)
    number = rows.plant.str[1:].astype(int)
    rows = rows.assign(hour=rows.hour + 6 * number, rate=rows.segment.map(ord) + np.sin(number))
    roles = {"bag": "plant", "target": "rate", "time": "hour", "ignore": ["segment"]}
    fitted, skills = rows_of(fpduck.fit(con, "m", rows, **roles))[0], []
    monkeypatch.setattr("fpduck.reporting.page.cautions", lambda *given: skills.append(given[-1]) or [])
    page = report(rows, roles)
    assert skills == [pytest.approx(fitted["cv_skill"])]
    assert_shows(re.search(r"forward_skill of \S+", page.markup)[0], fitted["forward_skill"])
