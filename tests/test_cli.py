import csv
import io
import os
import pty
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest
from prompt_toolkit.document import Document

from fpduck.cli import COMMANDS, main
from fpduck.cli.prompt import Catalog
from fpduck.files.writing import write
from tests.processes import running

ROLES = "--bag plant --label segment"
FPDUCK = [sys.executable, "-m", "fpduck"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect() as con:
        con.execute("""
            CREATE TABLE t AS SELECT 'P' || i // 10 AS plant, ['a', 'b'][i // 10 % 2 + 1] AS segment,
                ['day', 'night'][i % 2 + 1] AS shift, i // 10 % 2 * 3 + sin(i) AS x, cos(i * 7) AS y, i
            FROM range(200) t(i);
            COPY (SELECT * EXCLUDE (i) FROM t) TO 'train.csv';
            COPY (SELECT * EXCLUDE (i), i % 3 AS "line, no", i // 40 AS site FROM t) TO 'codes.csv';
            COPY (SELECT * EXCLUDE (i), upper(segment) || '!' AS grade FROM t) TO 'leak.csv'""")
        write(con.sql("SELECT * EXCLUDE (i, segment), 'north' AS area FROM t WHERE i < 20"), "new.xlsx")


@pytest.fixture
def run(capsys):
    def command(line):
        try:
            code = main(shlex.split(line))
        except SystemExit as ended:
            code = ended.code
        out, err = capsys.readouterr()
        return code, list(csv.DictReader(io.StringIO(out))), err

    return command


def test_classify_prints_csv_and_its_summary_apart(run):
    code, rows, summary = run(f"classify train.csv new.xlsx {ROLES} --keep area")
    assert code == 0
    assert [(row["plant"], row["area"], row["prediction"]) for row in rows] == [
        ("P0", "north", "a"),
        ("P1", "north", "b"),
    ]
    assert "20 bags, 200 rows, 2 classes" in summary
    assert "Classified 2 bags: 2 ok" in summary


def test_positive_adds_that_classs_probability(run):
    for files in ("train.csv new.xlsx", "train.csv"):
        code, rows, _ = run(f"classify {files} {ROLES} --positive B")
        assert code == 0 and [float(row["positive_probability"]) > 0.5 for row in rows[:2]] == [False, True]


def test_a_label_of_numbers_is_sent_to_regress(run):
    duckdb.sql("COPY (SELECT range AS plant, sin(range) AS rate, cos(range) AS x FROM range(99)) TO 'r.csv'")
    code, _, refusal = run("classify r.csv --bag plant --label rate")
    assert code == 2 and "use fpduck regress with --target rate in place of --label" in refusal


def test_without_new_it_cross_validates(run):
    flags = "--factors --features x,y --split-by site --folds 3 --option exact_levels=true --out cv.parquet"
    code, rows, summary = run(f"classify codes.csv --bag site plant --label segment {flags}")
    assert (code, rows) == (0, [])
    assert "Factors: none" in summary
    assert "accuracy: 1.000 (the majority class gives 0.500)" in summary
    counts = "SELECT count(*), count(DISTINCT fold), count(DISTINCT (site, fold)) FROM 'cv.parquet'"
    assert duckdb.sql(counts).fetchall() == [(20, 3, 5)]


def test_an_ambiguous_file_is_refused_with_flags_that_work(run):
    code, _, refusal = run(f"classify codes.csv {ROLES}")
    assert code == 2
    code, rows, summary = run(f"classify codes.csv {ROLES} {refusal.partition('add: ')[2]}")
    assert (code, len(rows)) == (0, 20)
    assert "Factors: shift, line, no, site" in summary


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify train.csv --bag plnt --label segment", "Did you mean 'plant'"),
        ("classify train.csv --bag plant", "required: --label"),
        (f"classify leak.csv {ROLES}", "--ignore grade"),
        (f"classify none.csv {ROLES}", "there is no file 'none.csv'"),
        (f"classify train.csv new.json {ROLES}", "not a CSV"),
        (f"classify train.csv {ROLES} --method evidnce", "Did you mean 'evidence'"),
        (f"classify train.csv {ROLES} --option oops", "NAME=VALUE"),
        (f"classify train.csv {ROLES} --out ./train.csv", "would overwrite"),
        (f"classify 't*.csv' {ROLES} --out train.csv", "would overwrite"),
        (f"classify train.csv new.xlsx#Sheet1 {ROLES} --out new.xlsx", "would overwrite"),
        ("sql -c 'FROM nothing'", "nothing does not exist"),
        ("sql -c 'SELEC 1'", "Parser Error"),
        ("sql -c \"FROM fp_predict('m', 'train.csv')\"", "no model 'm'"),
        ("sql -c \"SELECT if(i < 1e6, i, error('late')) FROM range(1000001) t(i) OFFSET 900000\"", "late"),
        ("publish none.duckdb out.duckdb", "cannot open"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_refusal_is_one_line_and_exit_2(run, line, message):
    before = Path("train.csv").read_bytes()
    code, _, refusal = run(line)
    assert code == 2
    assert refusal.startswith("fpduck: ") and refusal.count("\n") == 1 and message in refusal
    assert Path("train.csv").read_bytes() == before


def test_sql_fits_once_and_a_later_run_sees_the_model(run, monkeypatch):
    run("sql my.duckdb -c \"FROM fp_fit('m', 'train.csv', bag := 'plant', label := 'segment')\"")
    script = "SET threads = 1; -- a comment;\nSELECT model_version, ';' AS x\nFROM fp_history('m')"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    assert run("sql my.duckdb --read-only") == (0, [{"model_version": "1", "x": ";"}], "")


def test_the_prompt_draws_tables_and_goes_on_after_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    ours, theirs = pty.openpty()
    with running([*FPDUCK, "sql"], stdin=theirs, stdout=theirs, stderr=theirs) as prompt:
        os.close(theirs)
        seen = b""
        for wait_for, line in [
            (b"fpduck>", b"FROM nothing;\r"),
            (b"not exist", b"CREATE TABLE t AS SELECT 'password' AS hidden;\rSELECT 6\r* 7;\r"),
            (b"42", b".tables\r"),
            (b"main.t", b".quit\r"),
        ]:
            while wait_for not in seen:
                seen += os.read(ours, 4096)
            os.write(ours, line)
        prompt.wait(60)
    os.close(ours)
    assert prompt.returncode == 0
    assert "│" in seen.decode(errors="replace")
    history = tmp_path / ".fpduck_history"
    assert "+SELECT 6\n+* 7;" in history.read_text() and "password" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("FROM fp_pred", "fp_predict"),
        ("CALL fp_fit('m', 'rea", "readings"),
        ("CALL fp_fit('m', 'readings', bag := lower('a'), lab", "label := "),
        ("CALL fp_fit('m', 'readings', features := ['Oil", "Oil temp"),
        ("SELECT r.oil", '"Oil temp"'),
        ('SELECT "Oil t', 'Oil temp"'),
        ("SELECT 1 GROU", "GROUP"),
        (".ta", ".tables"),
    ],
)
def test_completion(con, typed, offered):
    con.execute('CREATE TABLE readings("Oil temp" DOUBLE)')
    assert next(Catalog(con).get_completions(Document(typed), None)).text == offered


@pytest.mark.parametrize("spelling", ["{}", "{}.csv", "runs/{}.csv"])
def test_one_file_per_unit_with_labels_in_a_second_file(run, spelling):
    Path("runs").mkdir()
    for plant in range(20):
        write(duckdb.sql(f"SELECT x, y FROM 'train.csv' WHERE plant = 'P{plant}'"), f"runs/P{plant}.csv")
    rows = "".join(f"{spelling.format(f'P{plant}')};{'ab'[plant % 2]}\n" for plant in range(18))
    Path("labels.csv").write_text("Filename;state\n" + rows)
    flags = "--bag filename --label state --labels labels.csv"
    code, verdicts, summary = run(f"classify runs/*.csv runs/P1[89].csv {flags}")
    assert (code, [row["prediction"] for row in verdicts]) == (0, ["a", "b"])
    assert "18 bags, 180 rows" in summary
    assert "would overwrite" in run(f"classify runs/*.csv {flags} --out labels.csv")[2]


def test_labels_in_a_second_file_must_match_the_bags(run):
    write(duckdb.sql("SELECT * EXCLUDE (segment) FROM 'train.csv'"), "bare.csv")
    write(duckdb.sql("SELECT DISTINCT plant, segment FROM 'train.csv'"), "labels.xlsx")
    assert run(f"classify bare.csv {ROLES} --labels labels.xlsx") == run(f"classify train.csv {ROLES}")
    for content, cause in [
        ("id,segment\nP1,a", "none of the --bag"),
        ("plant,segment\nQ1,a", "names no bag"),
    ]:
        Path("wrong.csv").write_text(content)
        code, _, message = run(f"classify bare.csv {ROLES} --labels wrong.csv")
        assert code == 2 and cause in message


def test_time_is_passed_on(run):
    code, _, message = run(f"classify train.csv {ROLES} --time dya")
    assert code == 2 and "no column 'dya'" in message


def test_a_comma_within_a_name_gets_its_escape(run):
    code, _, message = run(f"classify codes.csv {ROLES} --features x --factors 'line, no'")
    assert code == 2 and message.endswith("write 'line\\, no'.\n")


def test_a_closed_pipe_is_quiet():
    command = [*FPDUCK, "sql", "-c", "FROM range(10000000)"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("script", "code", "kept"),
    [
        ("FROM nothing", 2, False),
        ("FROM fp_models(); CREATE TEMP TABLE t (n INT)", 0, False),
        ("CREATE SCHEMA s; FROM nothing", 2, True),
        ("CREATE MACRO m() AS 1", 0, True),
    ],
)
def test_a_new_database_is_announced_and_kept_only_if_it_holds_something(run, script, code, kept):
    ended, _, said = run(f"sql typo.duckdb -c '{script}'")
    assert (ended, Path("typo.duckdb").exists()) == (code, kept)
    assert "creating the database 'typo.duckdb'" in said
    duckdb.connect("empty.duckdb").close()
    assert run("sql empty.duckdb -c 'SELECT 1'")[2] == "" and Path("empty.duckdb").exists()


def test_ctrl_c_is_one_line():
    command = [*FPDUCK, "sql", "-c", "SELECT 1", "-c", "SELECT sum(hash(i)) FROM range(1e13::BIGINT) t(i)"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == (b"fpduck: interrupted.\n", 130)


def test_classify_imports_no_large_library():
    script = f"""
import sys
from fpduck.cli import main
assert main("classify train.csv new.xlsx {ROLES}".split()) == 0
sys.exit(", ".join({{"pandas", "sklearn", "matplotlib", "sqlglot"}} & set(sys.modules)) or 0)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_and_is_in_the_docs(run, name):
    assert run(f"{name} --help")[0] == 0
    assert f"fpduck {name} " in (Path(__file__).parents[1] / "docs" / "command-line.md").read_text()
