import csv
import io
from datetime import datetime

import duckdb
import openpyxl
import pytest

import fpduck
from fpduck.files.writing import write, write_csv

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1+1}"]


@pytest.fixture
def result():
    with duckdb.connect() as con:
        yield con.sql(
            f"""
            SELECT unnest({FORMULAS!r}) AS "=name", -1.5e0 AS x, NULL AS nothing, 9007199254740993 AS key,
                DATE '2024-01-31' AS day""".replace("\\t", "\t")
        )


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_text_in_csv_is_no_formula(result, tmp_path, name, separator):
    write(result, tmp_path / name)
    header, *rows = csv.reader(io.StringIO((tmp_path / name).read_text()), delimiter=separator)
    assert header[0] == "'=name"
    assert [row[0] for row in rows] == [*("'" + text for text in FORMULAS[:-1]), "{=1+1}"]
    assert rows[0][1:] == ["-1.5", "", "9007199254740993", "2024-01-31"]


def test_a_carriage_return_cannot_start_a_row():
    write_csv(duckdb.sql("SELECT 'a' || chr(13) || '=1' AS x"), stream := io.StringIO())
    assert stream.getvalue() == 'x\n"a\r=1"\n'


def test_text_in_a_workbook_is_no_formula(result, tmp_path):
    write(result, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=name", *FORMULAS]
    ]
    assert [cell.value for cell in sheet[2]][1:] == [-1.5, None, "9007199254740993", datetime(2024, 1, 31)]


def test_a_workbook_rounds_no_key_and_takes_no_text_for_markup(tmp_path):
    markup = "<r><t>a</t></r></is><f>1+1</f><is><r><t>b</t></r>"
    keys = "1234567890123456789::DECIMAL(38, 0), 1234567890123.4567::DECIMAL(38, 4), 1.5::DECIMAL(38, 20)"
    write(duckdb.sql(f"SELECT {keys}, '{markup}'"), tmp_path / "out.xlsx")
    row = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in row] == ["1234567890123456789", "1234567890123.4567", 1.5, markup]


def test_parquet_keeps_values_as_they_are(result, tmp_path):
    write(result, tmp_path / "out.parquet")
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == result.fetchall()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("old")
    with duckdb.connect() as con, pytest.raises((duckdb.Error, OSError), match="late"):
        write(con.sql("SELECT if(i < 11000, i, error('late')) FROM range(12000) t(i)"), tmp_path / name)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "old"}


def test_a_replaced_file_keeps_its_permissions(result, tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    write(result, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "message"), [("out.json", "End it with"), ("no/out.csv", "no folder")])
def test_paths_that_cannot_be_written(result, tmp_path, name, message):
    with pytest.raises(fpduck.InputError, match=message):
        write(result, tmp_path / name)
