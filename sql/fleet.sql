-- fp_simulate_fleet: made-up engines to try things on. It needs nothing but DuckDB.

-- Seeded draws, each a function of its key alone. The normal one is Box and Muller's.
CREATE OR REPLACE TEMP MACRO __fp_uniform(key) AS ((md5_number(key) >> 76)::DOUBLE + 0.5e0) / 2 ** 52;
CREATE OR REPLACE TEMP MACRO __fp_normal(key) AS
    sqrt(-2 * ln(__fp_uniform(key || ' radius'))) * cos(2 * pi() * __fp_uniform(key || ' angle'));

CREATE OR REPLACE TEMP MACRO fp_simulate_fleet(output := 'readings', engines := 80, days := 518, seed := 0) AS TABLE
    WITH fp_fleet_size AS (
        FROM query(if(try_cast(engines AS BIGINT) >= 1 AND try_cast(days AS BIGINT) >= 1
                          AND engines::DOUBLE * days::DOUBLE <= 1e9 AND seed IS NOT NULL,
            format('FROM range(1, {} + 1) AS e(number), range({} // 400 + 2) AS l(life)', engines::BIGINT, days::BIGINT),
            error('fpduck: fp_simulate_fleet needs a seed, and engines and days of at least 1, for up to a billion rows.')))),

    -- An engine is overhauled after each failure. A life lasts 400 to 900 days, and the first is under way.
    fp_fleet_lengths AS (
        SELECT format('E{:03d}', number) AS engine, seed || ' ' || engine AS key, life,
               400 + floor(500 * __fp_uniform(key || ' life ' || life)) AS length
        FROM fp_fleet_size),
    fp_fleet_lives AS (
        SELECT *, (sum(length) OVER lives - floor(first(length) OVER lives * __fp_uniform(key || ' age')))::BIGINT AS ends
        FROM fp_fleet_lengths
        WINDOW lives AS (PARTITION BY engine ORDER BY life)),
    fp_fleet_failures AS (
        SELECT engine, DATE '2020-01-01' + ends::INTEGER AS day FROM fp_fleet_lives WHERE ends < days::BIGINT),

    -- One flight a day, but for the day of a failure. Wear grows from near 0 to 1, mostly in the last two months.
    fp_fleet_days AS (
        SELECT *, unnest(range(greatest(ends - length + 1, 0)::BIGINT, least(ends, days::BIGINT))) AS elapsed
        FROM fp_fleet_lives),
    fp_fleet_flights AS (
        SELECT *, key || ' day ' || elapsed AS flight, exp((elapsed - ends) / 40) AS wear,
               1 + floor(3 * __fp_uniform(flight))::INTEGER AS mode
        FROM fp_fleet_days),

    -- Each sensor reads its regime's level, the engine's own offset, noise and, for two of them, wear.
    fp_fleet_readings AS (
        SELECT engine, DATE '2020-01-01' + elapsed::INTEGER AS day, ['idle', 'cruise', 'climb'][mode] AS regime,
               round([420, 610, 760][mode] + 3 * __fp_normal(key || ' temp') + 4 * __fp_normal(flight || ' temp')
                     + 12 * wear, 1) AS exhaust_temp,
               round([1.5, 3, 5.5][mode] + 0.1 * __fp_normal(key || ' shake') + 0.2 * __fp_normal(flight || ' shake')
                     + 0.5 * wear, 2) AS vibration,
               round([240, 350, 410][mode] + 4 * __fp_normal(key || ' oil') + 6 * __fp_normal(flight || ' oil'), 1)
                   AS oil_pressure,
               round([300, 1150, 2400][mode] + 10 * __fp_normal(key || ' fuel') + 25 * __fp_normal(flight || ' fuel'))
                   AS fuel_flow
        FROM fp_fleet_flights)

    FROM query(CASE
        WHEN output IN ('readings', 'failures') THEN 'FROM fp_fleet_' || output || ' ORDER BY engine, day'
        ELSE error('fpduck: the output of fp_simulate_fleet is ''readings'' or ''failures''.')
    END);
