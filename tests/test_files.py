import gzip
import os
import random
from datetime import date, datetime

import duckdb
import openpyxl
import pytest

import fpduck
from fpduck import files
from fpduck.files.writing import write
from fpduck.schema import spellings
from tests.shared_data import shared

PLAIN = "plant,segment,temp\nP1,a,1.5\nP1,a,2.25\nP2,b,1234.5\n"
HEADER, BODY = PLAIN.split("\n", 1)
ROWS = [("P1", "a", 1.5), ("P1", "a", 2.25), ("P2", "b", 1234.5)]


@pytest.fixture(scope="module")
def stock():
    with duckdb.connect() as con:
        yield con


@pytest.fixture
def read(stock, tmp_path):
    def relation(content, name="data.csv", **roles):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with stock.cursor() as borrowed:
            query = files.relation_sql(borrowed, str(tmp_path / name), **roles)
        return stock.sql(query)

    return relation


def column(read, values, separator="\t", **roles):
    lines = [f"row{separator}v", *(f"r{at}{separator}{value}" for at, value in enumerate(values))]
    return [value for (value,) in read("\n".join(lines), **roles).project("v").fetchall()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


SAME_TABLE = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "old Mac lines": PLAIN.replace("\n", "\r"),
    "mixed lines": PLAIN.replace("\n", "\r\n", 2),
    "a lone CR among CRLF": PLAIN.replace("\n", "\r\n").replace("25\r\n", "25\r"),
    "CRLF after the header alone": f"{HEADER}\r\n" + BODY.replace("\n", "\r"),
    "CR doubled": ("Report\n\n" + PLAIN).replace("\n", "\r\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "padding": PLAIN.replace(",", " \u00a0, "),
    "quotes after spaces": PLAIN.replace(",a,", ', "a",'),
    "title": "Monthly report,,\n,,\n" + PLAIN,
    "title and blank lines": "\nMonthly report\n\n\n" + PLAIN,
    "blank lines from Windows": ("Monthly report\n\n\n" + PLAIN).replace("\n", "\r\n"),
    "title of two lines": '"Monthly\nreport",,\n' + PLAIN,
    "export details": "# Exported: 2024-01-01\nVersion,2\n" + PLAIN,
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "two headers": "Where,,What\n" + PLAIN,
    "units": f"{HEADER}\n,,°C\n{BODY}",
    "units below a blank line": f"Report\n\n{HEADER}\n(name),,°C\n{BODY}",
    "empty rows": f"{HEADER}\n,,\n  \n\n{BODY},,\n",
    "empty columns": "".join(f",{line},\n" for line in PLAIN.splitlines()),
    "rows end in a separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header ends in a separator": HEADER + ",\n" + BODY,
    "totals and notes": PLAIN + "Grand total,,1238.25\nMean,,412.8\n\nSource: the lab,,\n3 rows\n",
    "a total and a count": PLAIN + "Total,3,1238\n",
    "no units": f"{HEADER}\n,,-\n{BODY}",
    "numbers above the header": "Serial,1234,56\n" + PLAIN,
    "comments": f"{HEADER}\n# checked, twice\n{BODY}",
    "two rows of units": f"TOA5,Rig,CR1000,1,OS,2\n{HEADER}\nID,,degC\nSmp,Smp,Avg\n{BODY}",
    "two logs in one": f"{HEADER}\n,,°C\nP1,a,1.5\n{HEADER}\n,,°C\nP1,a,2.25\nP2,b,1234.5\n",
    "spaces": PLAIN.replace(",", " "),
    "aligned with spaces": "Run of 3 May\n" + PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "NumPy's header": "# " + PLAIN.replace(",", " "),
    "R's row names": f'{HEADER}\n"1",P1,a,1.5\n"2",P1,a,2.25\n"3",P2,b,1234.5\n',
    "R's defaults": '"plant" "segment" "temp"\n"1" "P1" "a" 1.5\n"2" "P1" "a" 2.25\n"3" "P2" "b" 1234.5\n',
    "two exports in one": f"{HEADER}\nP1,a,1.5\n{HEADER}\nP1,a,2.25\nP2,b,1234.5\n",
    "each with a byte-order mark": "\ufeff" + PLAIN.replace("P2", f"\ufeff{HEADER}\nP2"),
    "a mark before quotes": PLAIN.replace("P2", '\ufeff"plant","segment","temp"\nP2'),
    "R's row names from Windows": f'{HEADER}\r\n"1",P1,a,1.5\r\n"2",P1,a,2.25\r\n"3",P2,b,1234.5\r\n',
    "full-width digits": PLAIN.replace("1.5", "１．５"),
}


@pytest.mark.parametrize("names", [(), ("PLANT", "segment")])
@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_layouts_give_the_same_table(read, content, names):
    table = read(content, text=names)
    assert (table.columns, table.fetchall()) == (["plant", "segment", "temp"], ROWS)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1", "?", "n/a", "NA", "-", "", "#DIV/0!", "None", "2"], [1, *[None] * 7, 2]),
        (["1.5", "2.5", "12,5", "NaN"], [1.5, 2.5, 12.5, None]),
        (["1", "2", "3", "4", "broken"], [1, 2, 3, 4, None]),
        (["1,234.5", "2,345", "1,234,567"], [1234.5, 2345, 1234567]),
        (["1.234,5", "2.345", "7,125"], [1234.5, 2345, 7.125]),
        (["1\u00a0234,5", "1'234,5", "−2,5"], [1234.5, 1234.5, -2.5]),
        (["1.5", "(0.72)", "0.72-", "\u20133", "( 1,234.5 )", "4-"], [1.5, -0.72, -0.72, -3, -1234.5, -4]),
        (["1,5", "(0,72)", "1.234,5-"], [1.5, -0.72, -1234.5]),
        (["7", "(12)", "3-"], [7, -12, -3]),
        (["50%", "(25%)"], [0.5, -0.25]),
        (["1-2", "(a)", "(-3)"], ["1-2", "(a)", "(-3)"]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1e3", " +.5 ", "-inf"], [1000, 0.5, float("-inf")]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["007", "7", "12"], ["007", "7", "12"]),
        (["1", "2", "3", "4", "5+"], ["1", "2", "3", "4", "5+"]),
        (["1_1", "1_2", "0x1F"], ["1_1", "1_2", "0x1F"]),
        (["EU", "NA", "None", "NULL", "?", ""], ["EU", "NA", "None", "NULL", None, None]),
        (["Cafe\u0301", "day", "day.", "ｄａｙ", "Inc."], ["Café", "day", "day.", "ｄａｙ", "Inc."]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-01-31", "2024/2/1"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["31/01/2024", "01/02/2024"], [datetime(2024, 1, 31), datetime(2024, 2, 1)]),
        (["1/31/24 9:30", "1/2/24 9:30"], [datetime(2024, 1, 31, 9, 30), datetime(2024, 1, 2, 9, 30)]),
        (["1 Feb 2024", "02.03.2024"], [datetime(2024, 2, 1), datetime(2024, 3, 2)]),
        (["1/13/2024 1:05:00.250 PM"], [datetime(2024, 1, 13, 13, 5, 0, 250_000)]),
        (["2024-01-13 12:05 AM", "2024-01-13 12:05pm"], [datetime(2024, 1, 13, h, 5) for h in (0, 12)]),
        (["13.01.2024 24:00", "2024.01.14"], [datetime(2024, 1, 14)] * 2),
        (["3 Sept 2024", "3 SEP 24", "Sept. 3, 2024", "3. September 2024"], [datetime(2024, 9, 3)] * 4),
        (["13-01-24", "14-01-24"], [datetime(2024, 1, 13), datetime(2024, 1, 14)]),
        (["01.01.24", "02.01.24"], [datetime(2024, 1, 1), datetime(2024, 1, 2)]),
        (["13/01/99"], [datetime(1999, 1, 13)]),
        (["2024-01-13 00:00:00,250"], [datetime(2024, 1, 13, 0, 0, 0, 250_000)]),
        (
            [
                "2024-07-13 13:00 CET",
                "13/07/2024 14:00:00 CEST",
                "13/07/2024 17:30 +0530",
                "2024-07-13T12:00Z",
                "2024-07-13 07:00 America/Lima",
                "13 Jul 2024, 1:00 PM GMT+01:00",
            ],
            [datetime(2024, 7, 13, 12)] * 6,
        ),
        (["1.2.10", "1-2-10"], ["1.2.10", "1-2-10"]),
        (["", ""], [None, None]),
    ],
    ids=str,
)
def test_values(read, written, meant):
    assert column(read, written) == meant


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["7", "12", "NA"], [7, 12, None]),
        (["7.0", "0.5"], [7.0, 0.5]),
        (["007", "7"], ["007", "7"]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["1e3", "1000"], ["1e3", "1000"]),
        (["9007199254740993", "9007199254740992", "0.5"], ["9007199254740993", "9007199254740992", "0.5"]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["1", "2", "3", "4", "None"], ["1", "2", "3", "4", "None"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["01/02/2024", "02/02/2024"], ["01/02/2024", "02/02/2024"]),
    ],
    ids=str,
)
def test_keys_are_not_damaged(read, written, meant):
    assert column(read, written, text=["v"]) == meant


def test_a_named_feature_may_have_leading_zeros(read):
    assert column(read, ["08", "09", "10"], names=["v"]) == [8, 9, 10]


@pytest.mark.parametrize(
    ("written", "separator", "message"),
    [
        (["1,234", "987"], "\t", "holds '1,234'.* as 1234 or as 1.2340"),
        (["1.234", "987"], ";", "holds '1.234'"),
        (["1.234", "2.345", "12,5"], "\t", "holds '1.234'"),
        (["5%", "0.5"], ",", "holds '5%'"),
        (["01/02/2024", "02/03/2024"], ",", "year-month-day"),
        (["24/01/13", "24/01/14", "24/02/01"], ",", "the year may be first or last"),
        (["23.11.01", "23.12.01", "24.01.01"], ",", "the year may be first or last"),
        (["2024-01-13 10:00 IST"], ",", "10:00 IST', whose day, time or zone cannot be read"),
    ],
)
def test_a_doubtful_value_is_refused_only_if_its_column_is_read(read, written, separator, message):
    with pytest.raises(duckdb.Error, match=f'fpduck: "v" .*{message}'):
        column(read, written, separator)
    assert read(None).project("row").fetchall()[0] == ("r0",)


@pytest.mark.parametrize("odd", ["31.02.2024", "13.01.2024 25:00", "2024-01-13 10:00 BST", "10:30", "soon"])
@pytest.mark.parametrize("usual", ["13.01.2024", "2024-01-13 00:00"])
def test_dates_that_cannot_be_read_are_counted(read, caplog, usual, odd):
    assert column(read, [usual] * 8 + [odd] * 2) == [datetime(2024, 1, 13)] * 8 + [None] * 2
    assert f"holds dates; 2 like '{odd}' read as missing" in caplog.text


@pytest.mark.parametrize(
    ("one", "other", "meant"),
    [
        ("k;v\nA;1.250,5\nA;2.125", "k,v\nB,1.250", [1250.5, 2125, 1.25]),
        ('k,v\nA,"1.250,5"', "k,v\nB,1.250\nB,0.5", [1250.5, 1.25, 0.5]),
        ("k;v\nA;1,250\nA;2,5", 'k,v\nB,"1,250"\nB,"1,000.5"', [1.25, 2.5, 1250, 1000.5]),
        ("k;v\nA;2,5", "k;v\nB;1,250", [2.5, 1.25]),
        ("k;v\nA;2,5", 'k,v\nB,"1,250"', "b.csv' holds '1,250'"),
        ("k,v\nA,2.5", "k;v\nB;1.250", "b.csv' holds '1.250'"),
        ("k\tv\nA\t1.250,5", "k\tv\nB\t1.250", "b.csv' holds '1.250'"),
        ("k,v\nA,13/01/2024", "k,v\nB,01/02/2024", [datetime(2024, 1, 13), datetime(2024, 2, 1)]),
        ("k,v\nA,13/01/2024", "k,v\nB,01/13/2024", [datetime(2024, 1, 13)] * 2),
        ("k;v\nA;13/01/2024", "k,v\nB,01/02/2024", "b.csv' holds '01/02/2024'"),
    ],
)
def test_each_file_under_a_pattern_has_its_own_convention(read, one, other, meant):
    read(one, "a.csv")
    read(other, "b.csv")
    values = read(None, "*.csv").project("v")
    if isinstance(meant, str):
        with pytest.raises(duckdb.Error, match=meant):
            values.fetchall()
    else:
        assert [value for (value,) in values.fetchall()] == meant


def test_other_columns_show_what_a_mark_means(read):
    assert read('a,b\n"1,234",2.5\n').fetchall() == [(1234, 2.5)]
    assert read("a;b\n1,234;2,5\n", "other.csv").fetchall() == [(1.234, 2.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (PLAIN + "P3,b,1,5\n", "does not have the header's 3 fields: 'P3,b,1,5'"),
        (f"{HEADER}\nP1,a,1,5\nP2,b,2,5\n", "3 fields: 'P1,a,1,5'"),
        (PLAIN + "P3;b;2.5\n", "3 fields: 'P3;b;2.5'"),
        (PLAIN + "P3,2.5\n", "does not have the header's 3 fields"),
        (PLAIN + 'P3,"b,2.5\nP4,b,1.5\n', "close every quote"),
        (PLAIN + 'P3,b,"2.5\nP4,b,1.5\n', "close every quote"),
        (PLAIN + '"P3,b,2.5\nP4,b,1.5\n', "close every quote"),
        (PLAIN.replace("temp", "Plant"), "two columns named"),
        (PLAIN.replace(",a,", ",é,").encode("latin-1"), "not UTF-8"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (None, "there is no file"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(fpduck.Error, match=message) as refusal:
        read(content, text=["plant"])
    assert "\n" not in str(refusal.value)


def test_rows_that_only_look_like_totals_stay(read):
    rows = "Total,a,1.5\nShell,b,2.5\nTotal,,3.5\nP9,,\n"
    assert len(read(f"{HEADER}\n{rows}").fetchall()) == 4
    assert len(read("grade,id,x\ngood,1,1.5\naverage,2,2.5\naverage,3,\n", "other.csv").fetchall()) == 3


@pytest.mark.parametrize(
    "rows",
    [
        "min,1,2\nmean,2,3\nmax,3,4\n",  # adds up, but is not last
        "min,1,2\nmax,3,4\nmean,2,3.5\n",  # last, but one number does not add up
        "min,1,2\nmax,3,4\ntotal,,\n",
        "mean,2,3\nmin,2,3\nmean,2,3\n",
        "A,1,2\nTotal,1,2\n",
        "A,1,2\nPlant no. 4: east,,\nB,3,4\n",
        "Plant no. 3: west,1,2\nB,3,4\nPlant no. 4: east,,\n",
    ],
)
def test_a_row_that_could_be_data_stays(read, rows):
    kept = read("stat,x,y\n" + rows, text=["stat"]).project("stat").fetchall()
    assert kept == [(row.split(",")[0],) for row in rows.splitlines()]


def test_each_file_has_its_own_total(read, caplog):
    read("k;x\nA;1.000,5\nB;2,25\nSumme;1.002,75\n", "run1.csv")
    read("k;x\nC;1,5\nD;2,5\nSumme;9\n", "run2.csv")
    assert read(None, "run*.csv").fetchall()[2:] == [("C", 1.5), ("D", 2.5), ("Summe", 9)]
    assert "the row 'Summe' is read as data" in caplog.text


def test_a_failed_first_reading_is_not_taken_for_units(read):
    assert read(f"{HEADER}\nP0,a,error\n{BODY}").fetchall() == [("P0", "a", None), *ROWS]
    assert read(f"{HEADER}\nP0,z,<0.1\n{BODY}", "other.csv").fetchall() == [("P0", "z", None), *ROWS]
    assert len(read("id,state\nA1,worn\n2,good\n3,good\n", "keys.csv", text=["id"]).fetchall()) == 3


@pytest.mark.parametrize("title", ["", "Bench\n"])
@pytest.mark.parametrize("separator", [",", "  ", "\t"])
def test_a_file_with_no_header_keeps_its_first_row(read, separator, title):
    table = read(title + BODY.replace(",", separator), "run.dat", text=["column0"])
    assert (table.columns, table.fetchall()) == (["column0", "column1", "column2"], ROWS)


def test_the_header_is_not_taken_from_the_data(read):
    log = "Time,Parameter,Value\n00:00,CaseNo,5501\n00:01,Pulse,60\n00:02,Pulse,61\n"
    assert read(log, text=["CaseNo"]).columns == ["Time", "Parameter", "Value"]
    spectra = "Sample,Light,Light\nid,400,401\nA,1.5,2.5\nB,3.5,4.5\n"
    assert read(spectra, "other.csv", text=["id"]).columns == ["id", "400", "401"]


def test_an_optional_last_field(read):
    remarks = read(f"{HEADER},Comment\n{BODY}P3,b,1,door open\n").fetchall()
    assert remarks == [*((*row, None) for row in ROWS), ("P3", "b", 1, "door open")]
    assert read(PLAIN + "P3,b\nP4,b\n", "other.csv").fetchall()[3:] == [("P3", "b", None), ("P4", "b", None)]


def test_row_names_are_a_column_if_named(read):
    table = read('mpg,hp\n"Mazda",21,110\n"Fiat",32.5,66\n', text=["column0"])
    assert table.fetchall() == [("Mazda", 21, 110), ("Fiat", 32.5, 66)]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_the_file_and_its_folder_are_columns_if_named(read, stock, tmp_path, ending):
    paths = [tmp_path / "good" / f"U1.{ending}", tmp_path / "worn" / f"U2.{ending}"]
    for at, path in enumerate(paths):
        path.parent.mkdir()
        write(stock.sql(f"SELECT {at} AS x, 'a' AS y"), path)
    assert read(None, f"*/*.{ending}").columns == ["x", "y"]
    table = read(None, f"*/*.{ending}", text=["FileName", "folder"])
    assert table.fetchall() == [(0, "a", str(paths[0]), "good"), (1, "a", str(paths[1]), "worn")]
    write(stock.sql("SELECT 'mine' AS filename, 1 AS x"), tmp_path / f"own.{ending}")
    assert read(None, f"own.{ending}", text=["filename"]).fetchall() == [("mine", 1)]


def test_a_folder_adds_a_column_but_overwrites_none(read, stock, tmp_path):
    (folder := tmp_path / "site=north" / "q=a").mkdir(parents=True)
    write(stock.sql("SELECT 'b' AS Q"), folder / "own.parquet")
    write(stock.sql("SELECT 1 AS x"), folder / "part.parquet")
    assert read(None, "*/*/own.parquet").fetchall() == [("b", "north")]
    assert read(None, "*/*/part.parquet").project("x, site, q").fetchall() == [(1, "north", "a")]


@pytest.mark.parametrize(
    ("one", "other", "keys"),
    [
        ("n::DOUBLE", "n::VARCHAR", None),
        ("(n / 10)::FLOAT", "(n / 10)::DOUBLE", None),
        ("n + 9007199254740992", "n::DOUBLE", None),
        ("DATE '2024-01-01' + n::INT", "(DATE '2024-01-01' + n::INT)::TIMESTAMP::VARCHAR", None),
        ("n + 9007199254740992", "(n + 9007199254740992)::UBIGINT", 3),
        ("n", "n::DOUBLE", 3),
        ("n", "n::VARCHAR", 3),
        ("(n / 10)::DECIMAL(9, 2)", "n / 10", 3),
        ("DATE '2024-01-01' + n::INT", "(DATE '2024-01-01' + n::INT)::TIMESTAMP", 3),
        ("NULL::DOUBLE", "'A' || n", 3),
    ],
)
def test_parquet_keys_of_two_types_are_the_same_or_refused(read, stock, tmp_path, one, other, keys):
    for name, key in {"a": one, "b": other}.items():
        write(stock.sql(f"SELECT {key} AS K, n AS x FROM range(3) t(n)"), tmp_path / f"{name}.parquet")
    if keys:
        assert read(None, "*.parquet", text=["k"]).aggregate("count(DISTINCT k)").fetchall() == [(keys,)]
    else:
        with pytest.raises(
            fpduck.InputError, match=r'"k" is \w+ in .*[ab].parquet. and \w+ in .*[ab].parquet'
        ):
            read(None, "*.parquet", text=["k"])
        assert len(read(None, "*.parquet", ignore=["k"]).fetchall()) == 6


def test_one_warning_for_each_cause_and_only_for_columns_in_use(read, caplog):
    content = "k,x,y,z\n" + "day,1.5,2.5,3.5\n" * 5 + "day.,bad,bad,bad\n"
    read(content)
    assert len(caplog.messages) == 2
    assert "'day.' and a plainer spelling" in caplog.text
    assert """"x" holds numbers; 1 like 'bad' read as missing; likewise "y", "z".""" in caplog.text
    caplog.clear()
    read(None, names=["y"], ignore=None)
    assert [message.split(": ")[2] for message in caplog.messages] == [
        """"y" holds numbers; 1 like 'bad' read as missing."""
    ]
    caplog.clear()
    read(content, "other.csv", ignore=["K", "x", "y", "z"])
    assert not caplog.messages


def test_python_and_sql_agree_on_what_is_a_number_a_date_or_a_gap(stock):
    dice = random.Random(0)
    pieces = [*"0112345.,,-+e%()/: ５–", "000", "2024-01-31", "10:30", "13/1/", "NA", "inf"]
    texts = sorted({"".join(dice.choices(pieces, k=dice.randint(1, 5))).strip() for _ in range(3000)})
    form = spellings.form_sql("text", spellings.digits_sql("text"))
    for text, found in stock.execute(f"SELECT text, {form} FROM unnest(?) t(text)", [texts]).fetchall():
        assert spellings.is_number(text) == (found in spellings.NUMBERS), text
        assert spellings.is_gap(text) == (found in spellings.GAPS), text
        assert spellings.is_date(text) or found not in spellings.DATES, text


def test_a_first_row_with_nothing_measured_is_not_taken_for_units(read):
    assert read("plant,label,x\n1,0,\n2,1,2.5\n").fetchall() == [(1, 0, None), (2, 1, 2.5)]
    assert read(f"{HEADER}\nP0,a,n/a\n{BODY}", "other.csv").fetchall()[0] == ("P0", "a", None)


def test_what_is_changed_is_said(read, caplog):
    read(PLAIN + "P3,b,2\nP3,b,<0.1\nTotal,,1240.25\n")
    assert "1 row that is not data: 'Total'" in caplog.text
    assert "like '<0.1' read as missing" in caplog.text
    assert column(read, ["2.5 kg", "3 kg"]) == ["2.5 kg", "3 kg"]
    assert "'2.5 kg' has a unit" in caplog.text


def test_odd_column_names(read):
    table = read(',c0,kind,"it\'s ""x""",400,x,x\n0,a,b,c,1.5,2.5,3.5\n')
    assert table.columns == ["column0", "c0", "kind", 'it\'s "x"', "400", "x", "x_1"]
    assert table.fetchall() == [(0, "a", "b", "c", 1.5, 2.5, 3.5)]


def test_a_type_that_changes_late(read):
    table = read("key,x\n" + "1,1\n" * 50_000 + 'A1,2.5\n"B\n2",1\n', text=["key"])
    assert table.fetchall()[-3:] == [("1", 1.0), ("A1", 2.5), ("B\n2", 1.0)]


def test_a_lone_cr_far_down_takes_no_character_with_it(read):
    table = read("x,key\r\n" + "-1,a\r\n" * 5000 + "-1,a\r-1,a\r\n")
    assert table.sum("x").fetchall() == [(-5002,)]


def test_compression_patterns_and_brackets(read):
    assert read(gzip.compress(PLAIN.encode()), "a.CSV.GZ").fetchall() == ROWS
    read(PLAIN, "run1.csv")
    assert read("Title\nTemp;plant\n7,5;P3\n", "run[1].csv").fetchall() == [(7.5, "P3")]
    assert read(None, "run*.csv").fetchall() == [*ROWS, ("P3", None, 7.5)]


def test_a_changed_file_is_surveyed_again(read, tmp_path):
    assert read("a,b\n1,123\n").fetchall() == [(1, 123)]
    (tmp_path / "data.csv").write_text("a,b\n1,1.5\n")
    os.utime(tmp_path / "data.csv", (1e9, 1e9))
    assert read(None).fetchall() == [(1, 1.5)]


def test_a_workbook(read, tmp_path):
    rows = [["Report"], [], [None, "plant", "day", "x", "y"], [None, 7, date(2024, 1, 2), 1.234, "2,5"]]
    rows += [[None, None, datetime(2024, 1, 3), "12,5", "#N/A"], [None, "Total", None, 13.734, 2.5]]
    book = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=rows)
    book["Data"].merge_cells("B4:B5")
    book.save(tmp_path / "a.xlsx")
    expected = [(7, date(2024, 1, 2), 1.234, 2.5), (7, date(2024, 1, 3), 12.5, None)]
    assert read(None, "a.xlsx", text=["plant"]).fetchall() == read(None, "a.xlsx").fetchall() == expected


def test_sheets_that_compete_must_be_named(read, tmp_path):
    workbook(tmp_path / "a.xlsx", May=[["plant", "x"], ["P1", 1]], June=[["plant", "x"], ["P2", 2]])
    with pytest.raises(fpduck.InputError, match=r"as in '.*a\.xlsx#May'"):
        read(None, "a.xlsx", text=["plant"])
    assert read(None, "a.xlsx#june", text=["plant"]).fetchall() == [("P2", 2)]
    with pytest.raises(fpduck.InputError, match="Did you mean 'June'"):
        read(None, "a.xlsx#Jun")
    with pytest.raises(fpduck.InputError, match="as a workbook"):
        read(PLAIN, "b.xlsx")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_limits_on_file_access_hold_even_for_a_file_read_before(read, stock, tmp_path, name):
    (tmp_path / "a.csv").write_text(PLAIN)
    workbook(tmp_path / "a.xlsx", Data=[HEADER.split(","), *ROWS])
    read(None, "a.csv").write_parquet(str(tmp_path / "a.parquet"))
    assert read(None, name).fetchall() == ROWS
    with duckdb.connect() as con:
        con.execute(f"SET allowed_paths = ['{tmp_path / name}']; SET enable_external_access = false")
        assert con.sql(files.relation_sql(con, str(tmp_path / name))).fetchall() == ROWS
    closed = duckdb.connect(config={"enable_external_access": False})
    with closed, pytest.raises(fpduck.Error, match="Permission"):
        files.relation_sql(closed, str(tmp_path / name))


def test_the_raw_cylinder_bands_give_the_results_of_the_clean_ones(con):
    roles = {"bag": ["timestamp", "cylinder_number", "band_type"], "label": "band_type"}
    roles |= {"factors": ["paper_type", "ink_type", "press", "plating_tank", "paper_mill_location"]}
    results = []
    for name in ("cylinder_bands.csv", "cylinder_bands_raw.csv"):
        path = shared("tables", name)
        summary = fpduck.fit(con, "m", path, **roles, ignore=["job_number"])
        results.append(summary.project("* EXCLUDE (model_version, notes)").fetchall())
        verdicts = fpduck.predict(con, "m", path).project("timestamp, prediction, round(probability, 9)")
        results.append(verdicts.order("ALL").fetchall())
    assert results[:2] == results[2:]


def test_a_call_warns_only_of_the_columns_that_it_uses(con, tmp_path, caplog):
    lines = (f"P{at % 8},{'ab'[at % 2]},{at % 2 + at % 7 / 9},{at / 7 if at else 'bad'}" for at in range(160))
    (path := tmp_path / "data.csv").write_text("\n".join(["plant,segment,temp,spare", *lines]))
    roles = {"bag": "plant", "label": "segment", "method": "paper"}
    fpduck.fit(con, "m", path, ignore=["spare"], **roles)
    fpduck.fit(con, "m", path, features=["temp"], **roles)
    fpduck.predict(con, "m", path)
    assert not caplog.messages
    fpduck.fit(con, "m", path, **roles)
    assert '"spare" holds numbers; 1 like' in caplog.text
