import pytest

import fpduck

WINDOWS = """
    CREATE TABLE readings AS FROM fp_simulate_fleet('readings');
    CREATE TABLE failures AS FROM fp_simulate_fleet('failures');
    CREATE VIEW history AS FROM fp_windows('readings', unit := 'engine', time := 'day',
        lookback := INTERVAL 30 DAY, every := INTERVAL 5 DAY,
        events := 'failures', horizon := INTERVAL 30 DAY)"""


def test_failures_are_rare_and_wear_hides_under_the_regimes(con):
    con.execute(WINDOWS)
    days = (
        "SELECT count(*), count(DISTINCT (engine, day)) FROM (FROM readings UNION ALL BY NAME FROM failures)"
    )
    assert con.sql(days).fetchall() == [(80 * 518, 80 * 518)]
    assert 0.02 < con.sql("SELECT avg(event::INT) FROM history").fetchall()[0][0] < 0.07
    for sensor, wears in {"exhaust_temp": True, "vibration": True, "oil_pressure": False}.items():
        [(raw, like_for_like)] = con.sql(f"""
            SELECT corr({sensor}, event::INT), corr({sensor} - usual, event::INT)
            FROM (SELECT *, avg({sensor}) OVER (PARTITION BY regime) AS usual FROM history)""").fetchall()
        assert abs(raw) < 0.03 and (like_for_like > 0.1) == wears


def test_a_fleet_follows_its_seed_and_grows_without_changing(con):
    small = set(fpduck.simulate_fleet(con, engines=3, days=50).fetchall())
    assert small < set(fpduck.simulate_fleet(con, engines=4, days=900).fetchall())
    assert not small & set(fpduck.simulate_fleet(con, engines=3, days=50, seed=1).fetchall())


@pytest.mark.parametrize("given", [{"output": "events"}, {"engines": 0}, {"days": "many"}, {"days": 10**9}])
def test_refusals(con, given):
    with pytest.raises(fpduck.InputError, match="fp_simulate_fleet"):
        fpduck.simulate_fleet(con, **given)
