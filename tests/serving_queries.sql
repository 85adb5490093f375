-- Queries to which the server and PostgreSQL must give the same answer, on the table of serving_postgres.py.

-- What charts ask

SELECT (extract(month FROM d)::int - 1) / 3 + 1 AS quarter, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT CAST(TRUNC((CAST(TRUNC(EXTRACT(MONTH FROM "t"."d")) AS INTEGER) - 1) / 3) AS BIGINT) + 1 AS "qr:d:ok",
    CAST(FLOOR((7 + EXTRACT(DOY FROM d) - 1 + EXTRACT(DOW FROM DATE_TRUNC('YEAR', d))) / 7) AS INTEGER),
    DATE_TRUNC('DAY', CAST(d AS DATE)) + (-EXTRACT(DOW FROM d) * INTERVAL '1 DAY') FROM t ORDER BY id;
SELECT CAST(DATE_TRUNC('week', CAST(ts + INTERVAL '1 day' AS timestamp)) AS timestamp) + INTERVAL '-1 day',
    CAST(CEIL(CAST(extract(doy FROM ts) AS integer) / 7.0) AS integer),
    COALESCE(NULLIF(CAST(extract(isodow FROM ts) + 1 AS integer) % 7, 0), 7), CAST(n AS float) / NULLIF(small, 0)
FROM t ORDER BY id;
SELECT FLOOR((price - 0.1) / 0.1) * 0.1 + 0.1 AS bin, count(*) FROM t
GROUP BY FLOOR((price - 0.1) / 0.1) * 0.1 + 0.1 ORDER BY FLOOR((price - 0.1) / 0.1) * 0.1 + 0.1;
SELECT floor(extract(epoch FROM tz) / 86400) * 86400 AS "time", avg(x) FROM t
WHERE tz BETWEEN '2020-01-01T00:00:00Z' AND '2025-01-01T00:00:00.5Z' GROUP BY 1 ORDER BY 1;
SELECT 100 * sum(CASE WHEN ok THEN 1 ELSE 0 END) / count(*), sum(big) / count(*), sum(r), avg(r) FROM t;
SELECT kind, sum(n / small) FILTER (WHERE small <> 0), sum(sum(big)) OVER (ORDER BY kind) / 7 FROM t GROUP BY kind ORDER BY kind;
SELECT id, CASE WHEN small <> 0 THEN n / small END, CASE WHEN x > 0 THEN round(ln(x)) END FROM t
WHERE small = 0 OR n / small > 1 ORDER BY id;
SELECT to_char(ts, 'YYYY-MM'), to_char(sum(price), 'FM$999,990.00') FROM t GROUP BY to_char(ts, 'YYYY-MM') ORDER BY 1;
SELECT kind, ok, grouping(kind, ok) / 2, sum(n) / 2 FROM t GROUP BY ROLLUP (kind, ok) ORDER BY 3, 1, 2, 4;
SELECT DISTINCT ON (kind) kind, id FROM t ORDER BY kind, x DESC, id;
SELECT id, rank() OVER w / 2, sum(n) OVER w / 3, lag(n) OVER w / 2, round(avg(price) OVER w), ntile(4) OVER w,
    count(*) OVER (ORDER BY ts RANGE INTERVAL '1 year' PRECEDING) FROM t WINDOW w AS (ORDER BY x DESC, id) ORDER BY id;
SELECT day::date, count(t.id) FROM generate_series(DATE '2024-01-29', DATE '2024-02-02', '1 day') day
LEFT JOIN t ON t.d = day GROUP BY 1 ORDER BY 1;
SELECT mode() WITHIN GROUP (ORDER BY small), corr(x, 1), regr_slope(x, n), sum(span), avg(span), json_agg(1) IS NULL,
    percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY price), array_agg(DISTINCT kind ORDER BY kind) FROM t;

-- Types are followed through subqueries, joins and sets

WITH sums AS (SELECT kind, sum(n), avg(small) AS mean FROM t GROUP BY kind), again(k, total, m) AS (SELECT * FROM sums)
SELECT total / 7, round(m * 0 + 2.5), m, (SELECT total / max(id) FROM t WHERE kind = k) FROM again ORDER BY k;
SELECT half::int, round(half), whole / 2 FROM (SELECT 5 / 2.0, 5 UNION ALL SELECT 1, 7.0) u(half, whole) ORDER BY 1;
SELECT a.n / b.n, total / 3 FROM t a JOIN (t b JOIN t c USING (id)) ON b.id = a.id + 1 AND b.n / 9 <> 0,
    LATERAL (SELECT a.n + c.small AS total) l ORDER BY a.id;
SELECT id / 2, mean FROM (SELECT * FROM t JOIN (SELECT kind, avg(n) AS mean FROM t GROUP BY 1) m USING (kind)) j ORDER BY id;
WITH RECURSIVE halves(n) AS (SELECT 100 UNION ALL SELECT n / 2 FROM halves WHERE n > 0) SELECT n FROM halves;
SELECT column1 / 2, column2::text FROM (VALUES (3, 1.5::float8), (5, 2)) v;
SELECT item / 2, place FROM t, unnest(ARRAY[n, id]) WITH ORDINALITY u(item, place) WHERE id < 3 ORDER BY id, place;
SELECT g / 2, f FROM t, generate_series(1, id) g, generate_series(0, 1, 0.5) f WHERE id < 3 ORDER BY id, g, f;
SELECT word FROM t, regexp_split_to_table(s, '\s+') word WHERE id < 9 ORDER BY id, word;
SELECT generate_series(1, 3) / 2;
SELECT n::text AS n FROM t WHERE n / 100 IN (SELECT small / 2 FROM t) AND EXISTS (SELECT 1 WHERE id / 2 > 1) ORDER BY n;

-- Ties

SELECT kind FROM t ORDER BY kind FETCH FIRST 1 ROWS WITH TIES;
SELECT count(*), sum(id) / 2 FROM (SELECT id FROM t ORDER BY small / 3 DESC OFFSET 0 FETCH NEXT 9 ROWS WITH TIES) top;
SELECT ok FROM t UNION ALL SELECT true ORDER BY 1 OFFSET 2 ROWS FETCH FIRST ROW WITH TIES;
WITH top AS (SELECT DISTINCT kind, ok FROM t ORDER BY kind FETCH FIRST 1 ROW WITH TIES) SELECT count(*) / 2 FROM top;
SELECT id FROM t ORDER BY id OFFSET 2 ROWS FETCH FIRST 3 ROWS ONLY;

-- Numbers

SELECT round(450.5::float8), round(451.5::float8), 15::float8::text, 2.5::int, 2.5::float8::int, -7 / 2, -7 % 3, 2 ^ 3,
    0.3 / 0.1 = 3, 1e15::float8::text, 1234567::real::text, (-0.5)::text, 1.5e3::text, div(7.5, 2), log(100), log(2, 8),
    power(1.5, 2), 5 # 3, 1 << 4, |/ 16.0::float8, @ -3, 9007199254740993::numeric + 1, 1.10 * 1.1, '1' + 2;
SELECT width_bucket(0.3, 0, 1, 10), width_bucket(5, 10, 0, 4), width_bucket(n, ARRAY[-100, 0, 100]), round(price, small),
    to_hex(id), big * price * price, trunc(n, -2) FROM t ORDER BY id;
SELECT to_char(0, '999'), to_char(0, '9.9'), to_char(0, 'FM9.9'), to_char(0.1, 'FM9.99'), to_char(-0.001, '0.00'),
    to_char(12345, '99.9'), to_char(22, '99th'), to_char(5, 'SG99'), to_char(5551234, '999-9999'), to_char(5, 'L9 "kg"'),
    to_char(0, 'FM9.0'), to_char(-5, 'FM999MI'), to_char(5, 'FM999PR'), to_number('-1,234.5', 'S9G999D9');

-- Dates and times

SELECT TIMESTAMPTZ '2024-01-01 12:00+00' AT TIME ZONE 'UTC+2', extract(second FROM TIME '10:00:32.75'),
    DATE '2024-01-01'::text, '20240301'::date, 'Jan 5, 2024'::date, '1/2/2024 3:04 PM'::timestamp, '2024-01-01 +02'::date,
    'today'::date = current_date, now() - now(), 'infinity'::date, TIME '10:00' - TIME '08:30', DATE '2024-01-01' + TIME '10:00';
SELECT tz AT TIME ZONE zone, timezone(zone, ts) FROM t, (VALUES ('UTC+2'), ('IST'), ('Asia/Tokyo'), ('-3:30')) z(zone)
ORDER BY id, zone;
SELECT ts + '1 day', ts - '2024-01-01', ts::timestamp(0), tz::time, date(tz), date_trunc('day', tz, 'Asia/Tokyo'),
    date_bin('15 minutes', ts, TIMESTAMP '2001-01-01'), age(d, DATE '2000-02-29'), extract(timezone FROM tz),
    (d, INTERVAL '1 month') OVERLAPS (DATE '2024-02-01', DATE '2024-03-01'), date_trunc('hour', span),
    to_char(span, 'DD HH24:MI:SS'), to_char(tz, 'OF TZH:TZM J CC SSSS "Q"Q') FROM t ORDER BY id;
SELECT INTERVAL '1-2', INTERVAL '3 4:05:06', INTERVAL '1.5 years', INTERVAL '2 weeks ago', INTERVAL '90', (2 || ' days')::interval,
    make_interval(days => 2, mins => 5), make_interval(1, 2), make_date(2024, 2, 29), make_timestamp(2024, 1, 2, 3, 4, 5.5);
SELECT to_date('2024-03-05', 'YYYY-MM-DD'), to_date('20240305', 'YYYYMMDD'), to_date('5 Mar 2024', 'DD Mon YYYY'),
    to_date('2024/03', 'YYYY-MM-DD'), to_timestamp('2024-03-05 14:30:00.25', 'YYYY-MM-DD HH24:MI:SS.US'),
    to_timestamp('2024-03-05T02:30 PM', 'YYYY-MM-DD"T"HH:MI AM'), to_date(NULL, 'YYYY');

-- Text, arrays and JSON

SELECT 'alpha'::varchar(3), 'a'::char(3), length('a'::char(3)), 'a'::char(3) = 'a', format('%s', NULL), format('%I.%I', 'a b', 'user'),
    format('%-4s|', 'a'), 'on'::bool, E'a\tb', $$it's$$, concat_ws('-', 1.0::float8, NULL, true), upper('ß'), trim(BOTH 'x' FROM 'xax'),
    overlay('abcdef' PLACING 'X' FROM 2 FOR 3), translate('abc', 'ab', 'x'), octet_length('é'), encode('ab'::bytea, 'hex'),
    'abc' SIMILAR TO '(a|b)%', 'a.c' SIMILAR TO 'a#_c' ESCAPE '#', 'ab' LIKE ANY (ARRAY['x%', 'a%']), 'a%' LIKE 'a!%' ESCAPE '!',
    starts_with('ab', 'a'), chr(65), pg_typeof(1 / 2.0)::text;
SELECT regexp_match(s, '(\w)(\d)?'), regexp_match(s, 'B.', 'i'), regexp_split_to_array(s, '[ ,]'), string_to_array(s, ' '),
    array_to_string(string_to_array(s, ' '), '+'), regexp_count(s, 'a'), substring(s FROM kind), s ~ kind FROM t ORDER BY id;
SELECT regexp_matches('a1 b2', '(\w)(\d)', 'g');
SELECT ARRAY[1, 2] || 3, 0 || ARRAY[1], ARRAY[1] || '{2}', cardinality(ARRAY[1, 2]), array_length('{}'::int[], 1), ARRAY[1.5]::text,
    array_remove(ARRAY[1, 2], 1), array_position(ARRAY['a', 'b'], 'b'), ARRAY[1, 2] @> ARRAY[1], (ARRAY[5, 7])[2] / 2,
    (ARRAY[1, 2, 3])[2:3], 2 > ALL('{0,1}'), ARRAY(SELECT id / 2 FROM t WHERE id < 3 ORDER BY id);
SELECT ('{"a": {"b": [5]}}'::json -> 'a' -> 'b' ->> 0)::int / 2, json_extract_path_text('{"a": "x"}', 'a'),
    upper('{"a": "x"}'::jsonb ->> 'a'), json_build_object('a', 1) ->> 'a', '{"a": {"b": 1}}'::json #>> '{a,b}';
SELECT '{"a": [1]}'::json #> ARRAY['a', '0']::text[], '{"a": 1}'::jsonb ? 'a', json_typeof('1'), jsonb_typeof('"a"');

-- Where DuckDB would take another type, or read otherwise

SELECT nullif(n, 2.5) / 2, lag(n, 1, 0.5) OVER (ORDER BY id), (ARRAY[1, 2])[-1], to_hex(-1), float8(n) / 2, int4(price),
    CASE kind WHEN 'A' THEN 1 ELSE 2.5 END / 2, INTERVAL '1:30' HOUR TO MINUTE, INTERVAL '1:30' MINUTE TO SECOND,
    make_timestamptz(2024, 1, 1, 0, 0, 0, 'UTC+2'), 1 / 10.0 + 2 / 10.0 = 0.3 FROM ONLY t ORDER BY id;
SELECT string_agg(DISTINCT kind, ',' ORDER BY kind), count(DISTINCT (kind, ok)), sum(DISTINCT n) / 2, avg(0.1) * 3 = 0.3 FROM t;
SELECT d, n, 'all' FROM t UNION SELECT '2020-01-01', '5', 'one' ORDER BY 2, 1;
SELECT k || 'x', upper(k), (SELECT 'b') || k, 'é'::bytea, k::bytea FROM (SELECT 'a' AS k) q WHERE k = 'a';
SELECT id FROM t WHERE (d, n) < ('2024-01-01', 5) ORDER BY 'b'::text, 2::int, id;
SELECT (kind, ok) = ('A', true), (small, n) >= (0, 5), (kind, ok) NOT IN (('A', false), ('B', NULL)), (kind, n) IS NOT NULL,
    (kind, ok) <> ('A', NULL), (NULL, NULL) IS NULL, (kind, small) IN (SELECT 'A', 1) IS TRUE FROM t ORDER BY id;
SELECT extract(epoch FROM percentile_cont(0.5) WITHIN GROUP (ORDER BY ts - d)) / 3600, json_array_length('[1]') / 2 FROM t;
SELECT date_trunc('hour', TIMESTAMPTZ '2024-10-27 00:30+00'), round(x::numeric, 2) % 0.1, width_bucket(rate * rate, 0, 500, 30)
FROM t ORDER BY id;

-- Edges of arrays, times and JSON

SELECT 1 = ANY(NULL), 1 <> ALL(NULL), NULL = ANY(NULL::int[]), 1 = ANY(ARRAY[2,NULL]), NULL::int = ANY('{}'::int[]),
    1 <> ALL('{}'::int[]);
SELECT n = ANY(CASE WHEN ok THEN ARRAY[n,1] END), n > ALL(CASE WHEN ok THEN ARRAY[small,1] END) FROM t ORDER BY id;
SELECT ARRAY[1,NULL] @> ARRAY[NULL::int], ARRAY[1] <@ ARRAY[1,NULL], ARRAY[1,NULL] <@ ARRAY[1],
    ARRAY[1,NULL] && ARRAY[NULL::int], ARRAY[1] @> '{1}', NULL::int[] @> ARRAY[1];
SELECT (ARRAY[1,2,3])[-1:2], (ARRAY[1,2,3])[1:-1], (ARRAY[1,2,3])[:2], (ARRAY[1,2,3])[2:], (ARRAY[1,2,3])[NULL:2];
SELECT date_part('epoch', '-infinity'::timestamp), extract(month FROM 'infinity'::date),
    date_part('year','infinity'::timestamptz);
SELECT '2024-01-01 10:00:00.1234567'::timestamp, '2024-12-31 23:59:59.9999999+00'::timestamptz, '10:00:00.1234567'::time,
    '2024-12-31 23:59:59.9999999'::date, '0.1234567 s'::interval;
SELECT to_json(ts), to_json(tz), to_json(d), to_json(span), (to_json(price)::text)::numeric, to_json(x) FROM t ORDER BY id;
SELECT json_build_object('a', ts) ->> 'a', json_build_array(tz) ->> 0 FROM t ORDER BY id;
SELECT json_agg(ts ORDER BY id) ->> 1 FROM t;
SELECT row_to_json(q) ->> 'ts' FROM (SELECT id, ts FROM t) q ORDER BY id;
SELECT array_to_string(NULL::text[], ',', '-'), array_to_string(ARRAY[NULL]::text[], ',', NULL),
    array_to_string(ARRAY[1, NULL], ',', '-'), array_to_string('{}'::int[], ',', '-');
SELECT reverse(E'ae\u0301b'), reverse(''), reverse(NULL);
SELECT json_agg(q ORDER BY id) -> 0 ->> 'When', json_agg(q.* ORDER BY id) -> 0 ->> 'id', json_object_agg(id,
    "When") ->> '0' FROM (SELECT id, tz AS "When" FROM t) q;
WITH c AS (SELECT id, tz AS "When" FROM t) SELECT row_to_json(c) ->> 'When', to_json(ARRAY["When"]) ->> 0 FROM c ORDER BY id;
SELECT row_to_json(q) ->> 'When' FROM (SELECT * FROM (SELECT id, tz AS "When" FROM t) a) q ORDER BY id;
SELECT to_json(t) ->> 'span', to_json('NaN'::float8), to_json(s), to_json(NULL::timestamp), json_build_object(d, n) IS NULL
    FROM t WHERE d IS NOT NULL ORDER BY id;
SELECT v::timestamp, v::timestamptz FROM (VALUES ('2024-01-01 10:00:00.1234567'), ('2024-01-01 10:00:00.1234564'),
    ('2024-01-01 10:00:00.0000015'), (NULL)) q(v);
SELECT kind, json_build_object('at', max(ts), 'mean', round(avg(n), 1)) ->> 'at' FROM t GROUP BY kind ORDER BY kind;
SELECT extract(year FROM d), count(*), extract(epoch FROM max(tz)),
    extract(year from lag(max(d)) OVER (ORDER BY extract(year FROM d))) FROM t
    GROUP BY extract(year FROM d) HAVING extract(year FROM d) > 2000 ORDER BY extract(year FROM d);
SELECT extract(epoch FROM date_trunc('week', (date_trunc('day', tz + span + span + interval '1 day') + span
    + span) AT TIME ZONE 'UTC')) a, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT ARRAY[1] @> '{}'::int[], '{}'::int[] <@ '{}'::int[], string_to_array(s, ' ') @> ARRAY['Beta'], string_to_array(s,
    ' ') && '{alpha,x}', kind = ANY(string_to_array(s, ' ')) FROM t ORDER BY id;
SELECT count(*) FROM t a JOIN t b ON a.id = ANY(ARRAY[b.small] || 1) WHERE NOT a.kind = ANY(string_to_array(b.s, ' '));

-- Filters: the types in which IN, ANY, BETWEEN and CASE compare

SELECT r IN (0.1), r IN (0.1, 2.1), r NOT IN (0.1, 2.1), r IN ('0.1'), r IN (0.1, NULL), r IN (0.1::float8, 2.1), r IN (0.1, n),
    r IN (0.1, 2.1, n + 1), r IN (n, '0.1'), r IN (0.123456789, 2.0999999046325684), p IN (r, 3), p IN (0.1::real, 3)
FROM (VALUES (0.1::real, 1, 0.1), (2.1, 2, 2.1), (0.123456789, NULL, NULL)) v(r, n, p);
SELECT r = ANY(ARRAY[0.1, 2.5]), r = ANY('{0.1,2.5}'), r <> ALL(ARRAY[0.1, 2.5]), r = ANY(ARRAY[0.1]::real[]), 0.1 = ANY(ARRAY[r]),
    r = ANY('{0.1}'::numeric[]), r IN (SELECT 0.1), r > ALL(SELECT 0.1), 0.1 IN (SELECT r), r IN (VALUES (0.1), (2.5)),
    r = ANY(VALUES (0.1), (2.5)), r BETWEEN 0 AND '0.1', r NOT BETWEEN 0 AND 0.1, r BETWEEN SYMMETRIC '0.1' AND 0, r = p,
    r BETWEEN p AND p, CASE r WHEN 0.1 THEN 1 WHEN '0.1' THEN 2 END, nullif(r, 0.1)
FROM (VALUES (0.1::real, 0.1), (2.5, 2.5), (NULL, NULL)) v(r, p);
SELECT d IN ('2024-01-31 10:00', ts), d BETWEEN '2024-01-31 10:00' AND ts, d >= '10/11/24', '1/31/24' IN (SELECT d FROM t),
    d = ANY(ARRAY['1/31/24']::date[]), CASE d WHEN '1/31/24' THEN 1 END, CASE ok WHEN 'on' THEN 1 END,
    kind::char(3) = ANY(ARRAY['A']), (d, d + 3) OVERLAPS ('1/2/24', '2/2/24'), ARRAY[x]::text[] FROM t ORDER BY id;
SELECT r IN (0.1, 5.4), CASE kind WHEN 'A' THEN 'x' END, count(*) FROM t GROUP BY r IN (0.1, 5.4), CASE kind WHEN 'A' THEN 'x' END
HAVING count(*) BETWEEN 1 AND 100 AND max(r) NOT IN (0.1, min(r)) ORDER BY 1, 2;
SELECT * FROM (VALUES (DATE '2024-01-01', 1.5), ('10/11/24', '2.25')) v UNION ALL (SELECT '1/2/24', NULL) ORDER BY 1;
SELECT count(b), count(DISTINCT b), count(*) FILTER (WHERE b IS NULL), count(*) FILTER (WHERE b IS NOT NULL)
FROM t a LEFT JOIN t b ON b.id = a.id + 30 WHERE NOT EXISTS (SELECT FROM t c WHERE c.id = a.n);

-- Dates as people write them, and the edges of a day

SELECT '10/11/24'::date, '10/11/69'::date, '10/11/70'::date, '1/2/3'::date, '1-2-2024'::date, '1.2.24'::date, '240102'::date,
    '0010-11-24'::date, '05-Jan-24'::date, 'Sept 5 24'::date, '2024 Jan 5'::date, '5JAN2024'::date, '10/11/24 3:04 pm'::timestamp,
    'Fri, 05 Jan 2024 10:00:00 GMT'::timestamptz, '20240102T030405'::timestamp, '12:04 AM'::time, '10:00+02'::time,
    '0044-03-15 BC'::date < '0001-01-01';
SELECT v::date, v::timestamp, v::timestamptz FROM (VALUES ('10/11/24'), ('1-2-70 10:00'), ('1/2/2024 12:00:01AM'), ('20240102'),
    ('2024-01-02 3:04 PM'), ('2024-07-02 10:00 PST'), ('2024-07-02T10:00:00Z'), ('2024-01-02 10:00:00 America/Lima'),
    (' 2024/1/2 '), ('infinity'), (NULL)) q(v);
SELECT to_date('10/11/69', 'MM/DD/YY'), to_date('10/11/2024', 'MM/DD/YY'), to_date('700102', 'YYMMDD'),
    to_date('2024-W05', 'IYYY-"W"IW'), to_date(to_char(d, 'IYYY-IW'), 'IYYY-IW') FROM t ORDER BY id;
SELECT date_bin('1 day', d, '2000-01-01'), date_bin('7 days', d, DATE '2000-01-01'), date_bin('1 day', d, TIMESTAMP '2000-01-01'),
    date_bin('5 hours', ts, '2030-01-01'), count(*) OVER (ORDER BY d RANGE '30 days' PRECEDING) FROM t ORDER BY id;
SELECT moment + step, step + moment, moment - step, moment + '1 day'
FROM (VALUES (TIMESTAMPTZ '2024-10-26 02:30'), ('2024-09-27 02:30'), ('2024-10-27 00:30+00'), ('2024-10-28 02:30'),
    ('2024-03-30 02:30')) m(moment), (VALUES (1, INTERVAL '1 day'), (2, '1 mon'), (3, '1 min'), (4, '-1 day 1 hour')) s(n, step)
ORDER BY moment, n;
SELECT ts::time(0), ts::time(3), span::interval(0), (-span)::interval(0), span::time, ts::time::interval, '23:59:59.9999999'::time,
    '1969-07-20 20:17:00.5'::timestamp(0), 'infinity'::timestamp(0), (to_char(ts, 'HH24:MI:SS.US') || '9')::time FROM t ORDER BY id;
SELECT "current_date" = "current_timestamp"::date, "localtimestamp"::time = "localtime", "current_time" IS NULL,
    extract(microsecond FROM localtime(0)) % 1000000, age(TIMESTAMP '2020-01-01') = age("current_date", TIMESTAMP '2020-01-01')
FROM (SELECT current_date, current_timestamp, current_time, localtimestamp, localtime) clock;

-- In the manner of Tableau

SELECT CAST(TRUNC(EXTRACT(YEAR FROM "t"."d")) AS INTEGER) * 100
    + CAST(TRUNC(EXTRACT(MONTH FROM "t"."d")) AS INTEGER) AS "my:d:ok",
    SUM(CAST("t"."n" AS BIGINT)) AS "sum:n:ok" FROM "t" "t" GROUP BY 1 ORDER BY 1 ASC NULLS FIRST;
SELECT (CASE WHEN SUM("t"."n") = 0 THEN CAST(NULL AS DOUBLE PRECISION) ELSE CAST(SUM("t"."price") AS DOUBLE PRECISION) / SUM("t"."n") END) AS "usr"
    FROM t HAVING (COUNT(1) > 0);
SELECT CAST(FLOOR(EXTRACT(EPOCH FROM CAST(ts AS TIMESTAMP)) / (60.0*60*24))
    - FLOOR(EXTRACT(EPOCH FROM CAST(d AS TIMESTAMP)) / (60.0*60*24)) AS BIGINT), (CAST(d AS TIMESTAMP)
    + 3 * INTERVAL '1 MONTH'), (DATE '1900-01-01' + n * INTERVAL '1 DAY') FROM t ORDER BY id;
SELECT (STRPOS(CAST(LOWER(CAST(s AS TEXT)) AS TEXT), CAST('a' AS TEXT)) > 0), SUBSTR(RTRIM(s), CASE WHEN LENGTH(RTRIM(s))
    - LENGTH('a') < 0 THEN 1 ELSE LENGTH(RTRIM(s)) - LENGTH('a') + 1 END, LENGTH('a')) = 'a', SUBSTRING(s FROM GREATEST(1,
    CAST(FLOOR(2.5) AS INTEGER)) FOR 3) FROM t ORDER BY id;
SELECT TO_CHAR(d, 'FMMonth'), TO_CHAR(d,'Day'), TO_CHAR(ts,'"W"IW'), 1 + CAST(EXTRACT(DOW FROM d) AS INTEGER),
    TO_TIMESTAMP(TO_CHAR(ts,'YYYY-MM-DD HH24'),'YYYY-MM-DD HH24'), to_char(d,'TMMonth') FROM t ORDER BY id;
SELECT t.kind, SUM(x), MIN(t0.m) FROM t INNER JOIN (SELECT kind, AVG(CAST(n AS DOUBLE PRECISION)) m FROM t
    GROUP BY 1 ORDER BY 2 DESC NULLS LAST, 1 LIMIT 2) t0 ON (t.kind IS NOT DISTINCT FROM t0.kind) GROUP BY 1 ORDER BY 1;
SELECT CAST(ok AS INTEGER), CAST(CAST(ok AS INT) AS TEXT), (CASE WHEN ok THEN 1 WHEN NOT ok THEN 0 ELSE NULL END),
    small::int::bool, POWER(CAST(small AS DOUBLE PRECISION), 2), ATAN2(x, 2), DEGREES(x), cbrt(x), pi() * n
    FROM t ORDER BY id;

-- In the manner of Metabase

SELECT "source"."b" AS "b",
    SUM(COUNT(*)) OVER (ORDER BY "source"."b" ASC ROWS UNBOUNDED PRECEDING) AS "count" FROM (SELECT CAST(DATE_TRUNC('quarter',
    "t"."tz") AS date) AS "b" FROM t) AS "source" GROUP BY "source"."b" ORDER BY "source"."b" ASC;
SELECT kind, CAST(SUM(CASE WHEN x > 0 THEN 1.0 ELSE 0.0 END) AS float) / NULLIF(COUNT(*), 0),
    SUM(CASE WHEN ok THEN price ELSE 0.0 END), count(distinct CASE WHEN ok THEN s END), STDDEV_POP(price),
    PERCENTILE_CONT(0.5) within group (order by n) FROM t GROUP BY kind ORDER BY kind;
SELECT CAST(extract(year from AGE(DATE_TRUNC('day', ts), DATE_TRUNC('day', d))) AS integer) * 12
    + CAST(extract(month from AGE(DATE_TRUNC('day', ts), DATE_TRUNC('day', d))) AS integer),
    CAST(extract(day from DATE_TRUNC('day', tz) - DATE_TRUNC('day', d)) AS integer) / 7, CAST(TRUNC(extract(epoch from tz)
    - extract(epoch from ts)) AS bigint) / 3600 FROM t ORDER BY id;
SELECT count(*) FROM t WHERE (tz >= DATE_TRUNC('month', (NOW() + INTERVAL '-120 month'))) AND (tz < DATE_TRUNC('month',
    NOW())) AND (LOWER(s) LIKE '%a%' OR s IS NULL) AND d < CAST((NOW() + INTERVAL '1 day') AS date);
SELECT TIMEZONE('Asia/Seoul', TIMEZONE('UTC', ts)), SUBSTRING(s, 1, 1234), CONCAT(kind, ' ', price),
    TO_TIMESTAMP(big / 1000.0), CAST(ts AS time), substring(s FROM '(?i)[A-C]+'), make_interval(secs => 0.001) * n
    FROM t ORDER BY id;
SELECT date_trunc('month', d) m, sum(n), CAST(sum(n) AS float) / NULLIF(LAG(sum(n), 1) OVER (ORDER BY date_trunc('month',
    d)), 0) - 1 FROM t GROUP BY date_trunc('month', d) ORDER BY 1;
SELECT (FLOOR(((x - -1000.0) / 250.0)) * 250.0) + -1000.0, count(*) FROM t GROUP BY (FLOOR(((x - -1000.0) / 250.0)) * 250.0)
    + -1000.0 ORDER BY 1;

-- In the manner of Power BI

select "rows"."kind" as "kind", sum(cast("rows"."n" as decimal)) as "a0", count("rows"."x") as "a1",
    count(distinct("rows"."s")) + max(case when "rows"."s" is null then 1 else 0 end) as "a2" from (select *
    from t "$Table") "rows" group by "kind" order by 1 limit 1000001;
select "_"."id", cast("_"."price" as double precision) * cast("_"."rate" as double precision), cast("_"."x" as decimal),
    cast("_"."d" as timestamp), position('a' in "_"."s") - 1, char_length("_"."s"), replace("_"."s", '', 'x'),
    cast("_"."r" as double precision) from t "_"
    where "_"."ts" < timestamp '2024-06-01 00:00:00' and not "_"."kind" is null order by "_"."id" limit 4096;
select avg(cast(small as decimal)), min(d), max(tz), var_samp(cast(n as decimal)), min(s), max(cast(ok as int)),
    sum(cast(big as decimal)) / 3 from t;
select extract(week from d), extract(quarter from d), cast(floor(extract(second from ts)) as int), d
    + cast(small as int) * interval '1 year', cast(d as varchar), cast(price as varchar(5)) from t order by id;

-- In the manner of Grafana

SELECT floor((extract(epoch from ts) - 3600)/300)*300 + 3600 AS "time", kind AS metric, max(x)
    - lag(max(x)) OVER (PARTITION BY kind ORDER BY floor((extract(epoch from ts) - 3600)/300)*300 + 3600) FROM t
    WHERE ts BETWEEN '2020-04-21T05:01:17.123Z' AND '2025-04-21T05:06:17Z' GROUP BY 1, 2 ORDER BY 1, 2;
SELECT (CASE WHEN n >= lag(n) OVER (ORDER BY id) THEN n
    - lag(n) OVER (ORDER BY id) WHEN lag(n) OVER (ORDER BY id) IS NULL THEN NULL ELSE n END) / nullif(extract(epoch from tz
    - lag(tz) OVER (ORDER BY id)), 0), avg(n) OVER (ORDER BY id ROWS 5 PRECEDING) FROM t ORDER BY id;
SELECT g AS time, coalesce(sum(n), 0) FROM generate_series('2024-03-30T00:00:00Z'::timestamptz, '2024-04-02T00:00:00Z',
    '1d'::interval) g LEFT JOIN t ON tz >= g AND tz < g + '1d' GROUP BY 1 ORDER BY 1;
SELECT DISTINCT kind AS __text, kind AS __value FROM t WHERE kind IN ('A','B') OR 'All' = ANY(string_to_array('A,All',
    ',')) ORDER BY 1;
SELECT floor(big/60000)*60000 AS time, to_timestamp(floor(big / 1000)), (extract(epoch from tz) * 1000)::bigint,
    date_bin('1h', tz, '2000-01-01'), now() - tz > interval '5m', tz::date - '2020-01-01' FROM t ORDER BY id;
SELECT kind, (array_agg(x ORDER BY tz DESC, id))[1], round(100.0 * count(*) / sum(count(*)) OVER (), 1) || '%', max(ts)
    - min(ts), to_char(max(ts) - min(ts), 'DD "d" HH24 "h"'), percent_rank() OVER (ORDER BY count(*)),
    cume_dist() OVER (ORDER BY count(*)) FROM t GROUP BY kind ORDER BY kind;
SELECT kind, date_part('hour', tz AT TIME ZONE 'utc' AT TIME ZONE 'America/Chicago')::int / 6 * 6,
    count(*) FILTER (WHERE ok)::float / count(*) FROM t GROUP BY GROUPING SETS ((1, 2), (1)) ORDER BY 1, 2, 3;
SELECT unnest(ARRAY['p50','p90']), unnest(percentile_disc(ARRAY[0.5,0.9]) WITHIN GROUP (ORDER BY x)) FROM t;
SELECT greatest(n, small, NULL), least(d, ts), n BETWEEN SYMMETRIC 100 AND -100, num_nonnulls(n, x), isfinite(d), gcd(n, 12),
    ceil(n / 10), trunc(x::numeric, 1), abs(n) % 10, n::text::numeric / 4, exp(rate) FROM t ORDER BY id;
SELECT regr_r2(x, n), covar_pop(x, n), regr_count(x, n), regr_avgx(x, n), bit_or(small), stddev(r), count(*)::numeric / 7,
    var_samp(1) FROM t;
SELECT date_trunc('week', d)::date + 6, (date_trunc('month', d) + interval '1 month - 1 day')::date, to_char(d, 'YYYY-"Q"Q'),
    d - (extract(dow from d))::int, ts::date + time '06:00', date_trunc('hour', ts) + date_part('minute',
    ts)::int / 15 * interval '15 min', ts - interval '1' day, d::timestamp AT TIME ZONE 'UTC' FROM t ORDER BY id;
SELECT s::name, lpad(id::text, 3, '0'), kind || NULL, initcap(kind), array_to_string(ARRAY[kind, s], '/', '-')
    FROM t ORDER BY id;
