-- PostgreSQL's functions and operators that DuckDB lacks, or gives another meaning. `fpduck serve` writes the
-- body of the first one that fits into a client's query, and leaves any other call to DuckDB.
-- Arguments are converted to the types given here. `same` is the type of the first. A body is plain DuckDB.

-- Numbers

FUNCTION round(x float8) RETURNS float8 AS if(abs($x - trunc($x)) = 0.5, 2 * round($x / 2), round($x));
FUNCTION trunc(x float8) RETURNS float8 AS trunc($x);
FUNCTION floor(x float8) RETURNS float8 AS floor($x);
FUNCTION ceil(x float8) RETURNS float8 AS ceil($x);
FUNCTION sign(x float8) RETURNS float8 AS sign($x);
FUNCTION log(base numeric, x numeric) RETURNS numeric AS ln($x) / ln($base);
FUNCTION width_bucket(x float8, low float8, high float8, count int4) RETURNS int4 AS CASE
    WHEN $count <= 0 OR $low = $high OR isnan($x) THEN error('width_bucket needs a number, two different bounds and a positive count.')
    WHEN if($low < $high, $x < $low, $x > $low) THEN 0
    WHEN if($low < $high, $x >= $high, $x <= $high) THEN $count + 1
    ELSE floor($count * ($x - $low) / ($high - $low)) + 1 END;
FUNCTION width_bucket(x any, bounds anyarray) RETURNS int4 AS
    if($x IS NULL, NULL, len(list_filter($bounds, lambda _bound: _bound <= $x)));

-- Dates, times and intervals. A quoted constant fits the first definition, so their order matters.

FUNCTION "+"(a interval, b interval) RETURNS interval AS $a + $b;
FUNCTION "+"(a timestamp, b interval) RETURNS timestamp AS $a + $b;
FUNCTION "+"(a time, b interval) RETURNS time AS $a + $b;
FUNCTION "+"(a date, days int4) RETURNS date AS $a + $days;
FUNCTION "+"(days int4, a date) RETURNS date AS $a + $days;
FUNCTION "-"(a interval, b interval) RETURNS interval AS $a - $b;
FUNCTION "-"(a date, b date) RETURNS int4 AS $a - $b;
FUNCTION "-"(a date, days int4) RETURNS date AS $a - $days;
FUNCTION "-"(a timestamp, b timestamp) RETURNS interval AS $a - $b;
FUNCTION "-"(a timestamptz, b timestamptz) RETURNS interval AS timezone('UTC', $a) - timezone('UTC', $b);
FUNCTION "-"(a timestamp, b interval) RETURNS timestamp AS $a - $b;
FUNCTION "-"(a time, b time) RETURNS interval AS to_microseconds(epoch_us($a) - epoch_us($b));
FUNCTION "*"(a interval, factor float8) RETURNS interval AS $a * $factor;
FUNCTION "*"(factor float8, a interval) RETURNS interval AS $a * $factor;
FUNCTION "/"(a interval, divisor float8) RETURNS interval AS $a / $divisor;

FUNCTION clock_timestamp() RETURNS timestamptz AS now();
FUNCTION statement_timestamp() RETURNS timestamptz AS now();
FUNCTION current_timestamp(decimals int4) RETURNS timestamptz AS
    now() - to_microseconds(microsecond(now()) % (10 ** (6 - $decimals))::INT);
FUNCTION to_timestamp(seconds float8) RETURNS timestamptz AS to_timestamp($seconds);
FUNCTION make_date(y int4, m int4, d int4) RETURNS date AS make_date($y, $m, $d);
FUNCTION age(a timestamp, b timestamp) RETURNS interval AS age($a, $b);
FUNCTION age(a timestamptz, b timestamptz) RETURNS interval AS age($a::TIMESTAMP, $b::TIMESTAMP);
FUNCTION age(a timestamptz) RETURNS interval AS age(current_date::TIMESTAMP, $a::TIMESTAMP);
FUNCTION date_bin(stride interval, a timestamp, origin timestamp) RETURNS timestamp AS
    time_bucket($stride, $a, $origin);
FUNCTION date_bin(stride interval, a timestamptz, origin timestamptz) RETURNS timestamptz AS
    timezone('UTC', time_bucket($stride, timezone('UTC', $a), timezone('UTC', $origin)));
FUNCTION justify_hours(a interval) RETURNS interval AS list_transform(
    [epoch_us($a - to_months((year($a) * 12 + month($a))::INT))],
    lambda _us: to_months((year($a) * 12 + month($a))::INT) + to_days((_us // 86400000000)::INT)
        + to_microseconds(_us % 86400000000))[1];
FUNCTION justify_days(a interval) RETURNS interval AS list_transform(
    [((year($a) * 12 + month($a)) * 30 + day($a))::INT],
    lambda _days: $a - date_trunc('day', $a) + to_months(_days // 30) + to_days(_days % 30))[1];
FUNCTION justify_interval(a interval) RETURNS interval AS list_transform(
    [epoch_us($a - to_months((year($a) * 12 + month($a))::INT)) + (year($a) * 12 + month($a)) * 2592000000000],
    lambda _us: to_months((_us // 2592000000000)::INT) + to_days((_us // 86400000000 % 30)::INT)
        + to_microseconds(_us % 86400000000))[1];

-- Text

FUNCTION length(s text) RETURNS int4 AS length($s);
FUNCTION length(s bytea) RETURNS int4 AS octet_length($s);
FUNCTION octet_length(s text) RETURNS int4 AS strlen($s);
FUNCTION strpos(s text, part text) RETURNS int4 AS strpos($s, $part);
FUNCTION substring(s text, start int4) RETURNS text AS substring($s, if($start < 1, 1, $start));
FUNCTION substring(s text, start int4, count int4) RETURNS text AS CASE
    WHEN $count < 0 THEN error('a substring cannot have a negative length.')
    WHEN $start < 1 THEN left($s, if($start + $count < 1, 0, $start + $count - 1))
    ELSE substring($s, $start, $count) END;
FUNCTION left(s text, count int4) RETURNS text AS left($s, $count);
FUNCTION right(s text, count int4) RETURNS text AS right($s, $count);
FUNCTION overlay(s text, part text, start int4) RETURNS text AS overlay($s, $part, $start);
FUNCTION overlay(s text, part text, start int4, count int4) RETURNS text AS overlay($s, $part, $start, $count);
FUNCTION lpad(s text, width int4) RETURNS text AS lpad($s, $width, ' ');
FUNCTION rpad(s text, width int4) RETURNS text AS rpad($s, $width, ' ');
FUNCTION lpad(s text, width int4, pad text) RETURNS text AS if($pad = '', left($s, $width), lpad($s, $width, $pad));
FUNCTION rpad(s text, width int4, pad text) RETURNS text AS if($pad = '', left($s, $width), rpad($s, $width, $pad));
FUNCTION btrim(s text) RETURNS text AS trim($s, ' ');
FUNCTION ltrim(s text) RETURNS text AS ltrim($s, ' ');
FUNCTION rtrim(s text) RETURNS text AS rtrim($s, ' ');
FUNCTION btrim(s text, characters text) RETURNS text AS trim($s, $characters);
FUNCTION upper(s text) RETURNS text AS replace(upper($s), 'ẞ', 'ß');
FUNCTION reverse(s text) RETURNS text AS
    if(strlen($s) = length($s), reverse($s), array_to_string(list_reverse(regexp_extract_all($s, '(?s).')), ''));
FUNCTION initcap(s text) RETURNS text AS array_to_string(list_transform(
    regexp_extract_all($s, '[\pL\pN]+|[^\pL\pN]+|^$'), lambda _word: upper(_word[1]) || lower(_word[2:])), '');
FUNCTION split_part(s text, separator text, nth int4) RETURNS text AS
    if($separator = '', if(abs($nth) = 1, $s, left($s, 0)), split_part($s, $separator, $nth));
FUNCTION quote_ident(s text) RETURNS text AS if(
    regexp_full_match($s, '[a-z_][a-z0-9_]*') AND NOT regexp_full_match($s,
        'all|analy[sz]e|and|any|array|as|asc|a?symmetric|authorization|between|bigint|binary|bit|boolean|both|case|cast|'
        || 'char|character|check|coalesce|collate|collation|column|concurrently|constraint|create|cross|'
        || 'current_(catalog|date|role|schema|time|timestamp|user)|dec|decimal|default|deferrable|desc|distinct|do|'
        || 'else|end|except|exists|extract|false|fetch|float|for|foreign|freeze|from|full|grant|greatest|group|'
        || 'grouping|having|i?like|in|initially|inner|inout|int|integer|intersect|interval|into|is|isnull|join|'
        || 'lateral|leading|least|left|limit|localtime|localtimestamp|national|natural|nchar|none|normalize|not|'
        || 'notnull|null|nullif|numeric|offset|on|only|or|order|out|outer|overlaps|overlay|placing|position|'
        || 'precision|primary|real|references|returning|right|row|select|session_user|setof|similar|smallint|some|'
        || 'substring|table|tablesample|then|time|timestamp|to|trailing|treat|trim|true|union|unique|user|using|'
        || 'values|varchar|variadic|verbose|when|where|window|with'),
    $s, '"' || replace($s, '"', '""') || '"');
FUNCTION quote_literal(s text) RETURNS text AS
    if(contains($s, '\'), 'E', '') || '''' || replace(replace($s, '''', ''''''), '\', '\\') || '''';
FUNCTION encode(bytes bytea, form text) RETURNS text AS CASE lower($form)
    WHEN 'hex' THEN lower(hex($bytes)) WHEN 'base64' THEN regexp_replace(base64($bytes), '(.{76})', '\1' || chr(10), 'g')
    ELSE error('encode takes hex or base64.') END;
FUNCTION decode(s text, form text) RETURNS bytea AS CASE lower($form)
    WHEN 'hex' THEN unhex($s) WHEN 'base64' THEN from_base64(replace($s, chr(10), ''))
    ELSE error('decode takes hex or base64.') END;
FUNCTION sha256(bytes bytea) RETURNS bytea AS unhex(sha256($bytes));

-- Arrays, and functions that give rows

-- No array contains a NULL, since a NULL equals nothing.
FUNCTION "@>"(a anyarray, b anyarray) RETURNS bool AS if($a IS NULL, NULL, list_has_all($a, $b) AND list_count($b) = len($b));
FUNCTION "<@"(a anyarray, b anyarray) RETURNS bool AS if($b IS NULL, NULL, list_has_all($b, $a) AND list_count($a) = len($a));
FUNCTION "&&"(a anyarray, b anyarray) RETURNS bool AS list_has_any($a, $b);
FUNCTION cardinality(items anyarray) RETURNS int4 AS len($items);
FUNCTION array_length(items anyarray, dimension int4) RETURNS int4 AS if($dimension = 1, nullif(len($items), 0), NULL);
FUNCTION array_upper(items anyarray, dimension int4) RETURNS int4 AS if($dimension = 1, nullif(len($items), 0), NULL);
FUNCTION array_lower(items anyarray, dimension int4) RETURNS int4 AS if($dimension = 1 AND len($items) > 0, 1, NULL);
FUNCTION array_upper(items int2vector, dimension int4) RETURNS int4 AS len($items) - 1;
FUNCTION array_lower(items int2vector, dimension int4) RETURNS int4 AS 0;
FUNCTION array_remove(items anyarray, item any) RETURNS same AS
    list_filter($items, lambda _item: _item IS DISTINCT FROM $item);
FUNCTION array_to_string(items anyarray, separator text) RETURNS text AS
    if($items IS NULL, NULL, coalesce(list_reduce(
        list_prepend(NULL::TEXT, $items::TEXT[]), lambda _all, _item: coalesce(_all || $separator || _item, _all, _item)), ''));
FUNCTION array_to_string(items anyarray, separator text, gap text) RETURNS text AS
    if($items IS NULL OR $separator IS NULL, NULL,
        coalesce(array_to_string(list_transform($items::TEXT[], lambda _item: coalesce(_item, $gap)), $separator), ''));
FUNCTION string_to_array(s text, separator text) RETURNS _text AS
    CASE WHEN $s = '' THEN [] WHEN $separator = '' AND $s IS NOT NULL THEN [$s] ELSE string_split($s, coalesce($separator, '')) END;
FUNCTION generate_subscripts(items anyarray, dimension int4) RETURNS int4 AS unnest(generate_series(1, len($items)));
FUNCTION generate_subscripts(items int2vector, dimension int4) RETURNS int4 AS unnest(range(len($items)));

-- JSON

FUNCTION "#>"(a json, path _text) RETURNS json AS
    json_extract($a, list_reduce(list_prepend('', $path), lambda _all, _key: _all || '/' || replace(replace(_key, '~', '~0'), '/', '~1')));
FUNCTION "#>>"(a json, path _text) RETURNS text AS
    json_extract_string($a, list_reduce(list_prepend('', $path), lambda _all, _key: _all || '/' || replace(replace(_key, '~', '~0'), '/', '~1')));
FUNCTION "?"(a json, key text) RETURNS bool AS
    list_contains(if(json_type($a) = 'ARRAY', json_extract_string($a, '$[*]'), json_keys($a)), $key);
FUNCTION json_array_length(a json) RETURNS int4 AS json_array_length($a);
FUNCTION json_typeof(a json) RETURNS text AS
    regexp_replace(replace(lower(json_type($a)), 'varchar', 'string'), 'u?bigint|double', 'number');
FUNCTION json_array_elements(a json) RETURNS json AS unnest(json_extract($a, '$[*]'));
FUNCTION json_array_elements_text(a json) RETURNS text AS unnest(json_extract_string($a, '$[*]'));

-- What connection pools ask

FUNCTION pg_advisory_unlock_all() RETURNS text AS '';
