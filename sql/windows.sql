-- fp_windows: from a table of readings and a table of events to labelled bags, one per unit and `as_of`.
-- This file needs DuckDB and algebra.sql:  .read algebra.sql  .read windows.sql
--
-- The readings stream past two small tables, by equality joins: the windows, and each unit's spells between
-- events. Nothing sorts or holds the readings.

-- fpduck replaces these macros, to check the columns' names, and to note the horizon for a fit on the windows.
CREATE OR REPLACE TEMP MACRO __fp_timed_rows(source, role, unit, "time") AS __fp_named_rows(source);
CREATE OR REPLACE TEMP MACRO __fp_looking_ahead(sql, horizon) AS sql;

-- Whether a length of time is on the calendar: an interval, or text such as '30 days'.
CREATE OR REPLACE TEMP MACRO __fp_is_interval(length) AS typeof(length) IN ('INTERVAL', 'VARCHAR');

-- A length of time as a number: days for an interval, of which a month has 30. NULL if it is neither.
CREATE OR REPLACE TEMP MACRO __fp_length(length) AS
    if(__fp_is_interval(length), epoch(try_cast(length::VARCHAR AS INTERVAL)) / 86400, try_cast(length AS DOUBLE));

-- A length of time as SQL text. Without one, any will do that is of the same kind as `lookback`.
CREATE OR REPLACE TEMP MACRO __fp_length_sql(name, length, lookback) AS
    CASE
        WHEN length IS NULL THEN if(__fp_is_interval(lookback), 'NULL::INTERVAL', 'NULL::INTEGER')
        WHEN NOT coalesce(__fp_length(length) > 0 AND isfinite(__fp_length(length)), false) THEN error(format(
            'fpduck: {} must be above 0, not {}. Give an interval such as INTERVAL 30 DAY, or a number for a numeric time.',
            name, length::VARCHAR))
        WHEN __fp_is_interval(length) != __fp_is_interval(lookback) THEN error(format(
            'fpduck: of lookback and {}, one is an interval and one a number. Give intervals for dates and '
            || 'timestamps, and numbers for a numeric time.', name))
        ELSE format('''{}''::{}', length::VARCHAR, if(__fp_is_interval(length), 'INTERVAL', typeof(length)))
    END;

-- Why a time column of this type does not suit these lengths, or NULL if it does.
CREATE OR REPLACE TEMP MACRO __fp_time_fault(type, lookback, every) AS
    CASE
        WHEN NOT regexp_full_match(type, 'DATE|TIMESTAMP[A-Z_ ]*|U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)')
            THEN 'Cast it to a date, a timestamp or a number.'
        WHEN regexp_matches(type, '^(DATE|TIMESTAMP)') != __fp_is_interval(lookback)
            THEN 'Give lookback, every and horizon as '
                || if(__fp_is_interval(lookback), 'numbers.', 'intervals, such as INTERVAL 30 DAY.')
        WHEN type = 'DATE' AND epoch(try_cast(every::VARCHAR AS INTERVAL)) % 86400 != 0
            THEN 'Make every a whole number of days, or cast the column to TIMESTAMP.'
    END;

CREATE OR REPLACE TEMP MACRO __fp_time_refusal(value, name, lookback, every) AS
    error('fpduck: the time "' || name || '" is ' || typeof(value) || '. ' || __fp_time_fault(typeof(value), lookback, every));

-- The time column, if it suits. If not, a refusal of a type that does, so that DuckDB gets far enough to raise it.
CREATE OR REPLACE TEMP MACRO __fp_checked_time(value, name, lookback, every) AS
    struct_extract(
        {'own': value, 'days': __fp_time_refusal(value, name, lookback, every)::TIMESTAMP,
         'number': __fp_time_refusal(value, name, lookback, every)::DOUBLE},
        CASE WHEN __fp_time_fault(typeof(value), lookback, every) IS NULL THEN 'own'
             WHEN __fp_is_interval(lookback) THEN 'days' ELSE 'number' END);

-- Why events with a time of this type do not suit the readings, or NULL if they do.
CREATE OR REPLACE TEMP MACRO __fp_event_time_fault(type, lookback) AS
    CASE
        WHEN __fp_time_fault(type, lookback, NULL) IS NULL THEN NULL
        WHEN __fp_is_interval(lookback) THEN 'Make it a date or a timestamp, with a cast or, for Unix time, to_timestamp.'
        ELSE 'Make it a number, in the same units.'
    END;

-- An event's time, if it suits. If not, a refusal of the readings' type. It is raised by a value, not by the type,
-- since the columns of an empty log may have any.
CREATE OR REPLACE TEMP MACRO __fp_checked_event_time(value, reading, name, lookback) AS
    struct_extract(
        {'own': value, 'refusal': cast_to_type(if(value IS NULL, NULL, error(format(
            'fpduck: the time "{}" is {} in the events, but {} in the readings. {}',
            name, typeof(value), typeof(reading), __fp_event_time_fault(typeof(value), lookback)))), reading)},
        -- Of a column that has only the type NULL, typeof is no constant. Of a list of it, it is.
        if(__fp_event_time_fault(rtrim(typeof([value]), '[]'), lookback) IS NULL, 'own', 'refusal'));

-- A unit as a message shows it, and as SQL for a list of its columns' texts.
CREATE OR REPLACE TEMP MACRO __fp_shown_unit(texts) AS
    array_to_string([coalesce('''' || text || '''', 'NULL') FOR text IN texts], ', ');
CREATE OR REPLACE TEMP MACRO __fp_unit_texts_sql(unit) AS
    format('[{}]', array_to_string(
        [format('struct_extract("fp unit", {})::VARCHAR', place) FOR place IN generate_series(1, len(fp_name_list(unit)))], ', '));

-- A unit's texts without letter case and outer spaces.
CREATE OR REPLACE TEMP MACRO __fp_folded_unit(texts) AS
    [lower(regexp_replace(text, '^[\s\pZ]+|[\s\pZ]+$', '', 'g')) FOR text IN texts];

-- A moment plus an interval. Days are those of UTC, so that windows are the same in every session's time zone.
CREATE OR REPLACE TEMP MACRO __fp_calendar_sum(moment, length) AS
    if(typeof(moment) = 'TIMESTAMP WITH TIME ZONE',
       cast_to_type(make_timestamptz(epoch_us(make_timestamp(epoch_us(moment)) + length)), moment + length),
       moment + length);

-- The points of time_bucket's grid from about `first` to well past `last + lookback`, in the type of `first`.
-- The grid is in UTC, as time_bucket's is. Twice the lookback covers long months.
CREATE OR REPLACE TEMP MACRO __fp_calendar_grid(first, last, lookback, every) AS [
    if(typeof(first) = 'TIMESTAMP WITH TIME ZONE',
       cast_to_type(make_timestamptz(epoch_us(point)), first), cast_to_type(point, first))
    FOR point IN generate_series(
        time_bucket(every, make_timestamp(epoch_us(first))), make_timestamp(epoch_us(last)) + 2 * lookback, every)];

CREATE OR REPLACE TEMP MACRO __fp_number_grid(first, last, lookback, every) AS [
    step * every FOR step IN generate_series(
        floor(first::DOUBLE / every)::BIGINT, ceil((last::DOUBLE + lookback) / every)::BIGINT)];

-- Each reading, once for each window that holds it, with the window's `as_of` and, given a horizon, its outcome.
CREATE OR REPLACE TEMP MACRO fp_windows(
    readings, unit, "time", lookback, every := NULL, as_of := NULL, events := NULL, horizon := NULL, outcome := 'event'
) AS TABLE
    WITH fp_windows_source AS NOT MATERIALIZED (FROM query(__fp_timed_rows(readings, 'readings', unit, "time"))),
    fp_windows_events_source AS (
        FROM query(if(events IS NULL, 'FROM fp_windows_source LIMIT 0',
                      __fp_timed_rows(events::VARCHAR, 'events', unit, "time")))),

    -- Whatever the user's columns are called, the unit is now "fp unit" and the time "fp time".
    fp_windows_keyed AS NOT MATERIALIZED (
        SELECT * REPLACE (__fp_checked_time("fp time", fp_name_list("time")[1], lookback, every) AS "fp time")
        FROM query(CASE
            WHEN fp_spelt(unit) IS NULL THEN error('fpduck: fp_windows needs a unit: the column that says which thing was read.')
            WHEN len(fp_name_list("time")) != 1 THEN error('fpduck: fp_windows needs a time: name one column.')
            WHEN lookback IS NULL THEN error('fpduck: fp_windows needs a lookback: how far back a window reaches.')
            WHEN horizon IS NOT NULL AND events IS NULL
                THEN error('fpduck: a horizon needs events := ''table'', the events to look ahead for.')
            WHEN outcome IS NULL OR outcome NOT IN ('event', 'time_left')
                THEN error(format('fpduck: outcome is ''event'' or ''time_left'', not ''{}''.', coalesce(outcome, 'NULL')))
            WHEN horizon IS NULL AND outcome = 'time_left'
                THEN error('fpduck: time_left needs a horizon: the longest time to look ahead.')
            ELSE format('SELECT *, row({}) AS "fp unit", {} AS "fp time" FROM fp_present(''fp_windows_source'')',
                        fp_spelt(unit), fp_spelt("time"))
        END)),

    -- A block is a stretch of time about as long as a window. Only a few windows reach into each.
    fp_windows_readings AS NOT MATERIALIZED (
        FROM query(format(
            'SELECT *, floor({} / {}::DOUBLE) AS "fp block" FROM fp_windows_keyed WHERE isfinite("fp time")',
            if(__fp_is_interval(lookback), 'epoch("fp time") / 86400', '"fp time"'),
            greatest(__fp_length(lookback), __fp_length(every))))),

    fp_windows_units AS MATERIALIZED (
        SELECT "fp unit", max("fp time") AS last_reading, max(max("fp time")) OVER () AS last_of_all
        FROM fp_windows_readings
        WHERE if((every IS NULL) != (as_of IS NULL), true, error(
            'fpduck: fp_windows needs either every, for windows on a grid, or as_of, for one window per unit.'))
        GROUP BY "fp unit"),

    fp_windows_events AS (
        FROM (SELECT DISTINCT "fp unit",
                  __fp_checked_event_time("fp time", last_of_all, fp_name_list("time")[1], lookback) AS happened
              FROM query(format(
                  'SELECT row({}) AS "fp unit", {} AS "fp time" FROM fp_present(''fp_windows_events_source'')',
                  fp_spelt(unit), fp_spelt("time"))),
                  (SELECT last_of_all FROM fp_windows_units LIMIT 1))
        WHERE isfinite(happened)),

    -- A unit may well have events and no readings. But one that is only spelt otherwise would lose its events.
    fp_windows_unit_texts AS (FROM query(format('SELECT {} AS texts FROM fp_windows_units', __fp_unit_texts_sql(unit)))),
    fp_windows_stray_texts AS (
        FROM query(format($$
            SELECT DISTINCT {} AS texts
            FROM fp_windows_events AS e ANTI JOIN fp_windows_units AS u ON u."fp unit" IS NOT DISTINCT FROM e."fp unit"$$,
            __fp_unit_texts_sql(unit)))),
    fp_windows_fault AS (
        SELECT coalesce(
            (SELECT min(format(
                'fpduck: the events have the unit {} where the readings have {}. Spell them alike, as with trim or upper.',
                __fp_shown_unit(e.texts), __fp_shown_unit(u.texts)))
             FROM fp_windows_stray_texts AS e JOIN fp_windows_unit_texts AS u
                 ON __fp_folded_unit(e.texts) = __fp_folded_unit(u.texts)),
            -- Without a horizon, these may be the readings of a few sound units, to be scored.
            (SELECT 'fpduck: no event is of a unit that has readings: the events have such as ' || __fp_shown_unit(min(texts))
                 || ', and the readings ' || __fp_shown_unit((SELECT min(texts) FROM fp_windows_unit_texts))
                 || '. Name the units alike in both, or leave out horizon.'
             FROM fp_windows_stray_texts
             HAVING horizon IS NOT NULL AND count(*) > 0
                 AND count(*) = (SELECT count(DISTINCT "fp unit") FROM fp_windows_events))) AS fault),

    -- A unit's events cut its life into spells, of which the last has no end.
    fp_windows_spells AS (
        SELECT *, lag(next_event) OVER (PARTITION BY "fp unit" ORDER BY next_event NULLS LAST) AS previous_event
        FROM (SELECT u.*, happened AS next_event
              FROM fp_windows_units AS u JOIN fp_windows_events AS e ON u."fp unit" IS NOT DISTINCT FROM e."fp unit"
              UNION ALL
              SELECT *, NULL FROM fp_windows_units)
        WHERE (SELECT if(fault IS NULL, true, error(fault)) FROM fp_windows_fault)),

    -- Where windows end: on the grid, for each block that has readings, or else once for each unit.
    fp_windows_blocks AS (
        SELECT "fp block", min("fp time") AS first, max("fp time") AS last FROM fp_windows_readings GROUP BY "fp block"),
    fp_windows_given AS (
        SELECT "fp unit", CASE
            WHEN given::VARCHAR = 'last' THEN last_reading
            -- A cast to whole numbers would round, and could move the window into its future.
            WHEN NOT coalesce(typeof(last_reading) LIKE '%INT%' AND try_cast(given::VARCHAR AS DOUBLE) % 1 != 0, false)
                AND try(cast_to_type(given, last_reading)) IS NOT NULL THEN cast_to_type(given, last_reading)
            ELSE error(format('fpduck: as_of is ''last'' or a value of the time''s type, {}, not {}.', typeof(last_reading), given::VARCHAR))
        END AS moment
        FROM fp_windows_units, (SELECT as_of AS given)),
    fp_windows_ends AS (
        FROM query(format(
            if(every IS NULL, 'FROM fp_windows_given', $$
                FROM (SELECT "fp block", unnest({0}(first, last, {1}, {2})) AS moment FROM fp_windows_blocks)
                WHERE moment <= (SELECT max(last) FROM fp_windows_blocks)$$),
            if(__fp_is_interval(lookback), '__fp_calendar_grid', '__fp_number_grid'),
            __fp_length_sql('lookback', lookback, lookback), __fp_length_sql('every', every, lookback)))),
    fp_windows_bounds AS (
        FROM query(format(
            'SELECT *, {} AS opens, {} AS horizon_ends FROM fp_windows_ends',
            format(if(__fp_is_interval(lookback), '__fp_calendar_sum(moment, -{})', 'moment - {}'),
                   __fp_length_sql('lookback', lookback, lookback)),
            format(if(__fp_is_interval(lookback), '__fp_calendar_sum(moment, {})', 'moment + {}'),
                   __fp_length_sql('horizon', horizon, lookback))))),

    -- DuckDB would guess these two to be as large as the readings, and might hold the wrong side of a join in
    -- memory. It takes what comes out of one list to be small. LEFT keeps the joins in their order.
    fp_windows_few_spells AS (SELECT unnest(list(spell), max_depth := 2) FROM fp_windows_spells AS spell),
    fp_windows_few_bounds AS (SELECT unnest(list(bounds), max_depth := 2) FROM fp_windows_bounds AS bounds),

    fp_windows_rows AS (
        FROM query(format($$
            SELECT coalesce(w.moment, r."fp time") AS as_of, {1} r.* EXCLUDE ("fp unit", "fp time", "fp block")
            FROM fp_windows_readings AS r
            LEFT JOIN fp_windows_few_spells AS s ON r."fp unit" IS NOT DISTINCT FROM s."fp unit"
                AND coalesce(s.previous_event < r."fp time", true) AND coalesce(r."fp time" <= s.next_event, true)
            JOIN fp_windows_few_bounds AS w ON r.{0} IS NOT DISTINCT FROM w.{0}
                AND w.opens < r."fp time" AND r."fp time" <= w.moment
            WHERE coalesce(w.moment < s.next_event, true)$$,
            if(every IS NULL, '"fp unit"', '"fp block"'),
            -- The outcome is known if the table runs to the horizon's end, and the unit is heard of until then.
            if(horizon IS NULL, '', format($$
                CASE WHEN w.horizon_ends <= s.last_of_all
                          AND (s.next_event IS NOT NULL OR w.horizon_ends <= s.last_reading)
                     THEN {} END AS {},$$,
                CASE outcome
                    WHEN 'event' THEN 'coalesce(s.next_event <= w.horizon_ends, false)'
                    ELSE format('least({}, {}::DOUBLE)', if(__fp_is_interval(lookback),
                        '(epoch(s.next_event) - epoch(w.moment)) / 86400', 's.next_event::DOUBLE - w.moment'),
                        __fp_length(horizon))
                END,
                outcome)))))

    -- The new columns were made first, so that they keep their names if the readings have them too.
    FROM query(__fp_looking_ahead(
        format('SELECT * EXCLUDE ({0}), {0} FROM fp_windows_rows', if(horizon IS NULL, 'as_of', 'as_of, ' || outcome)),
        __fp_length(horizon)));
