import duckdb
import numpy as np
import pytest

from fpduck.core.sql import literal

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(9, 3)), RANDOM.normal(size=(7, 3)) @ RANDOM.normal(size=(3, 3))
PRINT_A, PRINT_B = (f"fp_fingerprint({literal(x)})" for x in (A, B))


def value(con, expression):
    return con.sql(f"SELECT {expression}").fetchall()[0][0]


def axes(x):
    return np.linalg.eigh(np.cov(x.T))[1].T[::-1]


def test_a_fingerprint_equals_numpys(con):
    copies = [1, 2, 0, 3, 1, 1, 5, 1, 1]
    for call, x in ((PRINT_A, A), (f"fp_fingerprint({literal(A)}, {copies})", np.repeat(A, copies, axis=0))):
        found = value(con, call)
        assert found["count"] == len(x)
        np.testing.assert_allclose(found["mean"], x.mean(axis=0))
        np.testing.assert_allclose(found["covariance"], np.cov(x.T))
        np.testing.assert_allclose(np.abs(found["axes"] @ axes(x).T), np.eye(3), atol=1e-12)


def test_distance_and_alignment_equal_numpys(con):
    gap = B[0] - A.mean(axis=0)
    expected = np.sqrt(gap @ np.linalg.solve(np.cov(A.T), gap))
    assert value(con, f"fp_mahalanobis({literal(B[0])}, {PRINT_A})") == pytest.approx(expected)
    for n_pcs in (1, 2, 5):
        expected = np.abs((axes(A) * axes(B)).sum(axis=1))[:n_pcs].mean()
        assert value(con, f"fp_alignment({PRINT_A}, {PRINT_B}, {n_pcs})") == pytest.approx(expected)


def test_a_fingerprint_of_ones_own_gives_distances(con):
    unit = "{'count': 0, 'mean': [0, 0], 'covariance': [[1, 0], [0, 1]], 'axes': NULL}"
    assert value(con, f"fp_mahalanobis([3, 4], {unit})") == 5


def test_one_batch_may_mix_widths_gaps_and_nulls(con):
    found = con.sql("""
        WITH prints AS (
            SELECT n, x, fp_fingerprint(rows, copies) AS f FROM (VALUES
                (1, [3], [[1], [2], [3]], NULL),
                (2, [1], NULL, [1]),
                (3, [0, 0], [[0, 0], [1, 0], NULL, [0, 1], [NULL, 5], ['inf'::DOUBLE, 5]],
                    [1, NULL, 1, 1, 1, 1]),
                (4, [1, 1], [[0, 0], [1, 1], [2, 2]], NULL),
                (5, [NULL], [[1], [3]], [2, 2])) AS v(n, x, rows, copies))
        SELECT f.count, round(fp_mahalanobis(x, f), 4), round(fp_alignment(f, f, 2), 9)
        FROM prints ORDER BY n""")
    nothing = (None, None, None)
    assert found.fetchall() == [(3, 1, 1), nothing, (3, 1.1547, 1), nothing, (4, None, 1)]


@pytest.mark.parametrize(
    "call",
    [
        "fp_fingerprint(NULL)",
        "fp_fingerprint([])",
        "fp_fingerprint([[1, 2], [2, 1]])",
        "fp_fingerprint([[0.1, 1], [0.1, 2], [0.1, 4], [0.1, 9]])",
        f"fp_mahalanobis(NULL, {PRINT_A})",
        "fp_mahalanobis([1], NULL)",
        f"fp_alignment({PRINT_A}, NULL, 1)",
        f"fp_alignment({PRINT_A}, {PRINT_B}, NULL)",
    ],
    ids=lambda call: call[:30],
)
def test_null_results(con, call):
    assert value(con, call) is None


@pytest.mark.parametrize(
    "call, message",
    [
        ("fp_fingerprint([1, 2])", "list of rows"),
        ("fp_fingerprint([[1], [1, 2]])", "different lengths"),
        ("fp_fingerprint([[1], [2]], [1])", "one multiplicity for each row"),
        ("fp_fingerprint([[1], [2]], [1, -1])", "whole numbers"),
        (f"fp_mahalanobis([1], {PRINT_A})", "same features"),
        ("fp_mahalanobis([1], {'count': 1, 'mean': [0], 'covariance': [[1, 2]], 'axes': NULL})", "square"),
        (f"fp_alignment({PRINT_A}, {PRINT_B}, 0)", "at least 1"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(con, call, message):
    with pytest.raises(duckdb.Error, match=message):
        value(con, call)


def test_views_of_lists_change_nothing(con):
    query = """
        SELECT fp_mahalanobis([1, 2], print), fp_alignment(print, print, 1) FROM (
            SELECT fp_fingerprint(list([sin(range), cos(3 * range)] ORDER BY range)) AS print
            FROM range(90) GROUP BY range % 3) ORDER BY 1"""
    expected = con.sql(query).fetchall()
    con.execute("SET arrow_output_version = '1.5'; SET arrow_output_list_view = true")
    assert con.sql(query).fetchall() == expected and None not in expected[0]
