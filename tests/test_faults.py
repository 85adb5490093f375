"""Kills, threads, transactions, locks and attached databases, for every method."""

import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from textwrap import dedent

import pytest

import fpduck
from tests.plants import (
    ROLES,
    column,
    fit,
    methods,
    options_for,
    plants,
    predict,
    refused,
    roles_for,
    rows_of,
)
from tests.processes import running

TRAIN, NEW = plants(), plants(bags=6, seed=1, first=100)
# The same plants under other class names: a verdict shows which model gave it.
RENAMED = TRAIN.assign(segment=TRAIN["segment"] + "2")


@pytest.fixture
def python():
    """Starts a script, which ends with the test at the latest."""

    def start(script, *arguments):
        # Without __file__, DuckDB takes this for a prompt, and draws a progress bar on standard output.
        head = "__file__ = 'child'\nimport sys, fpduck\n"
        command = [sys.executable, "-c", head + dedent(script), *map(str, arguments)]
        return children.enter_context(
            running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )

    with ExitStack() as children:
        yield start


def database(path, method="evidence", train=TRAIN):
    """A file with the model m, the table new, and the view verdicts."""
    with fpduck.connect(path) as con:
        con.from_df(NEW).create("new")
        con.from_df(RENAMED).create("renamed")
        fit(con, train, method)
        con.execute("CREATE VIEW verdicts AS FROM fp_predict('m', 'new')")
        return rows_of(con.sql("FROM verdicts"))


def test_a_failing_test_leaves_no_child():
    with (
        pytest.raises(AssertionError),
        running([sys.executable, "-c", "import time; time.sleep(30)"]) as child,
    ):
        raise AssertionError
    assert child.returncode == -signal.SIGKILL


def assert_one_model(rows):
    assert len(rows) == 6 and len(set(column(rows, "model_version"))) == 1
    assert len({len(name) for name in column(rows, "prediction") if name}) == 1


@methods()
def test_a_kill_while_the_model_is_stored_leaves_the_old_one(python, method, tmp_path):
    before = database(tmp_path / "a.duckdb", method)
    child = python(
        f"""
        from fpduck.store.catalogue import Store
        def wait(*_):
            print("all is written, nothing committed", flush=True)
            sys.stdin.read()
        Store._make_current = wait
        con = fpduck.connect(sys.argv[1])
        options = {options_for(method, keep_versions=1)}
        fpduck.fit(con, "m", "renamed", method={method!r}, options=options, **{roles_for(method)})
        """,
        tmp_path / "a.duckdb",
    )
    assert child.stdout.readline().startswith("all is written")
    refused(lambda: fpduck.connect(tmp_path / "a.duckdb"), "lock", "fpduck publish")
    child.kill()
    child.communicate()
    with fpduck.connect(tmp_path / "a.duckdb") as con:
        assert rows_of(con.sql("FROM verdicts")) == before


@pytest.mark.parametrize(
    ("sent", "delay"), [(signal.SIGKILL, 0.3), (signal.SIGINT, 0.05), (signal.SIGINT, 0.4)]
)
def test_a_signal_at_any_moment_leaves_a_whole_model(python, tmp_path, sent, delay):
    database(tmp_path / "a.duckdb")
    child = python(
        f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        con = fpduck.connect(sys.argv[1])
        con.execute("CREATE TABLE more AS SELECT * REPLACE (segment || '2' AS segment) FROM new")
        try:
            for attempt in range(10_000):
                fpduck.fit(con, "m", "renamed", **{ROLES})
                fpduck.update(con, "m", "more")
                if attempt == 0:
                    print("busy", flush=True)
        except KeyboardInterrupt:
            print(len(con.sql("FROM verdicts").fetchall()))
        """,
        tmp_path / "a.duckdb",
    )
    assert child.stdout.readline() == "busy\n"
    time.sleep(delay)
    child.send_signal(sent)
    assert child.communicate(timeout=60)[0] == ("6\n" if sent == signal.SIGINT else "")
    with fpduck.connect(tmp_path / "a.duckdb") as con:
        assert_one_model(rows_of(con.sql("FROM verdicts")))
        assert len(fpduck.fingerprints(con, "m")) == 3 * 4 * 2


def test_python_lets_abandoned_work_end_before_it_exits(python):
    child = python(
        """
        import duckdb, threading
        from fpduck.core.interrupts import Job, check_interrupt
        begun = threading.Event()
        def work():
            try:
                while True:
                    begun.set()
                    duckdb.connect().sql("SELECT sum(hash(range)) FROM range(3000000)").fetchall()
                    check_interrupt()
            finally:
                print("ended", flush=True)
        Job(work)
        begun.wait()
        """
    )
    assert (child.communicate(timeout=60)[0], child.returncode) == ("ended\n", 0)


@methods()
def test_predictions_during_refits_see_one_model(con, method):
    con.from_df(NEW).create("new")
    fit(con, TRAIN, method)
    done = []

    def read():
        seen = set()
        with fpduck.register(con.cursor()) as cursor:
            last = False
            while not last:
                last = bool(done)
                rows = rows_of(cursor.sql("FROM fp_predict('m', 'new') UNION FROM fp_predict('m', 'new')"))
                assert_one_model(rows)
                seen.add(rows[0]["model_version"])
        return seen

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for train in (RENAMED, TRAIN, RENAMED):
                fit(con, train, method)
        finally:
            done.append(True)
        assert all(4 in reader.result() for reader in readers)


@methods()
def test_fits_at_once_are_all_stored(con, method):
    def work(model):
        with con.cursor() as cursor:
            fit(cursor, TRAIN, method, model=model)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, ["a", "b", "b"]))
    assert fpduck.models(con).select("model, model_version").fetchall() == [("a", 1), ("b", 2)]


@methods()
def test_a_fit_inside_a_transaction_is_committed_at_once(con, method):
    con.begin()
    con.from_df(TRAIN).create("uncommitted")
    fit(con, "uncommitted", method)
    assert len(predict(con, "uncommitted")) == 36 and len(con.sql("FROM fp_models()")) == 1
    con.rollback()
    assert len(predict(con, NEW)) == 6


def test_registering_and_closing_in_any_order(python, tmp_path):
    expected = database(tmp_path / "a.duckdb")
    child = python(
        """
        import duckdb, gc
        first, second = fpduck.connect(sys.argv[1]), duckdb.connect(sys.argv[1])
        first.sql("FROM verdicts").fetchall()
        fpduck.register(fpduck.register(second))
        first.close()
        del first
        gc.collect()
        with fpduck.register(second.cursor()) as cursor:
            print([row[1] for row in cursor.sql("FROM verdicts").fetchall()])
        print(len(second.sql("FROM fp_fingerprints('m')").fetchall()))
        second.close()
        forgotten = fpduck.connect(sys.argv[1])
        forgotten.sql("FROM verdicts").fetchall()
        del forgotten
        print("closed", flush=True)
        sys.stdin.read()
        """,
        tmp_path / "a.duckdb",
    )
    lines = [child.stdout.readline().strip() for _ in range(3)]
    assert lines == [str(column(expected, "prediction")), "24", "closed"]
    fpduck.connect(tmp_path / "a.duckdb").close()  # the child lives, and holds no lock
    child.communicate()
    assert child.returncode == 0


def test_a_view_works_read_only_in_a_new_process(python, tmp_path):
    database(path := tmp_path / "a.duckdb")
    with fpduck.connect(path) as con:
        fit(con, "renamed")
        con.execute(
            "DROP TABLE renamed; INSERT INTO new SELECT * REPLACE ('later' AS plant) FROM new LIMIT 24"
        )
        expected = con.sql("FROM verdicts").fetchall()
    assert len(expected) == 7 and expected[0][-1] == 2
    content = path.read_bytes()
    child = python("print(fpduck.connect(sys.argv[1], read_only=True).sql('FROM verdicts').fetchall())", path)
    assert child.communicate()[0].strip() == str(expected)
    fpduck.connect(path).close()
    assert path.read_bytes() == content


@methods()
def test_a_read_only_database_refuses_writes(method, tmp_path):
    database(tmp_path / "a.duckdb", method)
    with fpduck.connect(tmp_path / "a.duckdb", read_only=True) as con:
        refused(lambda: fit(con, TRAIN, method), "read-only")
        refused(lambda: fpduck.drop(con, "m"), "read-only")
        refused(lambda: fpduck.restore(con, "m", 1), "read-only")


@pytest.mark.parametrize("name", ["fp", "plain"])
def test_attached_databases_keep_their_own_models(tmp_path, name):
    ours = database(tmp_path / f"{name}.duckdb")
    shutil.copy(tmp_path / f"{name}.duckdb", tmp_path / "copy.duckdb")
    with fpduck.connect(tmp_path / "copy.duckdb") as con:
        fit(con, "renamed")
        con.execute("DELETE FROM new WHERE plant = 'P100'")
        theirs = rows_of(con.sql("FROM verdicts"))
    with fpduck.connect(tmp_path / f"{name}.duckdb") as con:
        con.execute(f"ATTACH '{tmp_path / 'copy.duckdb'}' AS other")
        assert rows_of(con.sql("FROM other.verdicts")) == theirs
        assert rows_of(con.sql("FROM verdicts")) == ours == predict(con, "new")
        assert predict(con, "other.new") == ours[1:]
        con.execute("USE other")
        assert predict(con, "new") == theirs
        assert rows_of(con.sql(f"FROM {name}.main.verdicts")) == ours
        assert fit(con, TRAIN)["model_version"] == 3
    with fpduck.connect() as con:
        con.execute(f"ATTACH '{tmp_path / f'{name}.duckdb'}' AS renamed (READ_ONLY)")
        assert rows_of(con.sql("FROM renamed.verdicts")) == ours
        fit(con, RENAMED)
        assert rows_of(con.sql("FROM renamed.verdicts")) == ours


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE fp.models SET format_version = 99", "Upgrade fpduck"),
        ("UPDATE fp.models SET settings = settings[2:]", "damaged"),
        ("UPDATE fp.models SET is_current = false", "damaged"),
        ("ALTER TABLE fp.models DROP COLUMN settings", "damaged"),
        ('DROP TABLE fp."m/1/data_classes"', "damaged"),
        ('UPDATE fp."m/1/data_levels" SET level = upper(level)', "damaged"),
        ('UPDATE fp."m/1/data_groups" SET codes = [0] WHERE fp_row = 0', "damaged"),
    ],
)
def test_newer_and_damaged_models_are_refused(con, damage, words):
    fit(con, TRAIN)
    con.execute(damage)
    refused(lambda: predict(con, NEW), "'m'", words)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on a process's memory")
def test_a_model_too_large_for_memory_is_refused(python):
    child = python(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        con = fpduck.connect(config={"threads": 2})
        features = ", ".join(f"random() AS x{at}" for at in range(900))
        con.execute(f"CREATE VIEW t AS SELECT i AS bag, i % 2 AS label, {features} FROM range(1000000) r(i)")
        try:
            fpduck.fit(con, "m", "t", bag="bag", label="label")
        except fpduck.LimitError as error:
            print(error)
        """
    )
    assert "the limit is a quarter of the memory, 0.5 GiB" in child.communicate()[0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_cap_on_address_space_is_not_spent_on_reservations():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
import fpduck, pyarrow
print(pyarrow.default_memory_pool().backend_name)"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "system\n"
