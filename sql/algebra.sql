-- The bag algebra of Spallanzani et al., "A fingerprint of a heterogeneous data set" (2021).
-- This file needs nothing but DuckDB:  .read algebra.sql
--
-- A bag is a relation. A row stands for `multiplicity` copies of itself, or for one copy where that
-- column is absent or NULL. A source is the name of a table, view or CTE, or the path of a file.
-- `columns`, `key`, `bag` and `factors` each take one name or a list of names.
--
-- DuckDB refuses a macro inside itself, even by way of a view. Each macro therefore opens its sources in
-- CTEs of its own, outside the helpers, so that a view over one macro can be the source of another.

-- One name, a list of names or NULL, as a list.
CREATE OR REPLACE TEMP MACRO fp_name_list(names) AS
    CASE json_type(to_json(names))
        WHEN 'ARRAY' THEN to_json(names) ->> '$[*]'
        ELSE list_filter([to_json(names) ->> '$'], lambda name: name IS NOT NULL)
    END;

-- The names as SQL text: each quoted and put into the pattern. NULL if there are none.
CREATE OR REPLACE TEMP MACRO fp_spelt(names, pattern := '{}', separator := ', ') AS
    list_aggregate(
        list_transform(fp_name_list(names), lambda name: format(pattern, '"' || replace(name, '"', '""') || '"')),
        'string_agg', separator);

-- The query for a source. fpduck replaces the second macro, to read files with its own reader.
CREATE OR REPLACE TEMP MACRO __fp_named_rows(source) AS
    'FROM query_table(''' || replace(source, '''', '''''') || ''')';
CREATE OR REPLACE TEMP MACRO __fp_rows(source, keys := NULL) AS __fp_named_rows(source);

-- How many copies a value of `multiplicity` stands for.
CREATE OR REPLACE TEMP MACRO fp_copies(multiplicity) AS
    CASE
        WHEN multiplicity IS NULL THEN 1
        WHEN try_cast(multiplicity AS BIGINT) >= 0
            AND try_cast(multiplicity AS BIGINT) = try_cast(multiplicity AS DOUBLE)
            THEN multiplicity::BIGINT
        ELSE error('fpduck: "multiplicity" holds ' || multiplicity::VARCHAR || '. It counts copies of a row: '
            || 'make it a whole number of at least 0, or rename the column.')
    END;

-- The rows that have at least one copy, with their columns as they are.
CREATE OR REPLACE TEMP MACRO fp_present(source) AS TABLE
    SELECT * EXCLUDE ("fp default")
    FROM (SELECT *, NULL AS "fp default" FROM query_table(source))
    WHERE fp_copies(coalesce(*COLUMNS('(?i)^(multiplicity|fp default)$'))) > 0;

-- The same rows, each with its multiplicity spelt out.
CREATE OR REPLACE TEMP MACRO fp_counted(source) AS TABLE
    SELECT * EXCLUDE (multiplicity), fp_copies(multiplicity) AS multiplicity
    FROM (FROM query_table(source) UNION ALL BY NAME SELECT NULL AS multiplicity WHERE false)
    WHERE fp_copies(multiplicity) > 0;

-- Both bags, columns matched by name. Equal rows become one, and their multiplicities add.
CREATE OR REPLACE TEMP MACRO fp_union(a, b) AS TABLE
    WITH fp_union_a AS (FROM query(__fp_rows(a))), fp_union_b AS (FROM query(__fp_rows(b)))
    SELECT * EXCLUDE (multiplicity), sum(multiplicity)::BIGINT AS multiplicity
    FROM (FROM fp_counted('fp_union_a') UNION ALL BY NAME FROM fp_counted('fp_union_b'))
    GROUP BY ALL
    HAVING count(*) > 0;

-- The distinct values of the columns, and how often each occurs. The query is apart, since fp_views stores it.
CREATE OR REPLACE TEMP MACRO __fp_project_sql(counted, columns) AS
    format('SELECT {} sum(multiplicity)::BIGINT AS multiplicity FROM {} GROUP BY ALL HAVING count(*) > 0',
           coalesce(fp_spelt(list_filter(fp_name_list(columns), lambda name: lower(name) != 'multiplicity')) || ',', ''),
           counted);

CREATE OR REPLACE TEMP MACRO fp_project(source, columns) AS TABLE
    WITH fp_project_source AS (FROM query(__fp_rows(source))),
         fp_project_rows AS (FROM fp_counted('fp_project_source'))
    FROM query(__fp_project_sql('fp_project_rows', columns));

-- Each row with its `part`: 1, 2, … in the order of the columns' values, NULL last. Only the distinct values
-- are sorted. The new column is made first, so that it keeps its name if the source has a `part` too.
CREATE OR REPLACE TEMP MACRO __fp_partition_sql(present, columns) AS
    if(fp_spelt(columns) IS NULL, format('FROM (SELECT 1::BIGINT AS part, * FROM {})', present), format($$
        WITH fp_partition_parts AS (
            SELECT *, dense_rank() OVER (ORDER BY {2}) AS "fp part" FROM (SELECT DISTINCT {1} FROM {0}))
        FROM (SELECT "fp part" AS part, r.* FROM {0} AS r JOIN fp_partition_parts AS p ON {3})$$,
        present,
        fp_spelt(columns),
        fp_spelt(columns, pattern := '{} ASC NULLS LAST'),
        fp_spelt(columns, pattern := 'r.{0} IS NOT DISTINCT FROM p.{0}', separator := ' AND ')));

CREATE OR REPLACE TEMP MACRO fp_partition(source, columns) AS TABLE
    WITH fp_partition_source AS (FROM query(__fp_rows(source))),
         fp_partition_rows AS (FROM fp_present('fp_partition_source'))
    SELECT * EXCLUDE (part), part FROM query(__fp_partition_sql('fp_partition_rows', columns));

CREATE OR REPLACE TEMP MACRO fp_join
    -- Each row with the constants of a struct, so that a union can be taken apart again.
    (source, tag) AS TABLE (
        WITH fp_join_source AS (FROM query(__fp_rows(source)))
        SELECT *, unnest(tag) FROM fp_present('fp_join_source')
    ),
    -- Each row with its bag's columns from `labels`, or with NULLs. No row is lost or doubled.
    (source, labels, key) AS TABLE (
        WITH fp_join_source AS (FROM query(__fp_rows(source, keys := key))),
             fp_join_rows AS (FROM fp_present('fp_join_source')),
             fp_join_given AS (FROM query(__fp_rows(labels, keys := key))),
             fp_join_labels AS (SELECT * EXCLUDE (multiplicity) FROM fp_counted('fp_join_given'))
        FROM query(format($$
            SELECT r.*, l.* EXCLUDE ({0})
            FROM fp_join_rows AS r
            LEFT JOIN (
                FROM fp_join_labels
                QUALIFY CASE WHEN count(*) OVER (PARTITION BY {0}) = 1 THEN true ELSE error(
                    'fpduck: the key ' || row({0})::VARCHAR || ' is repeated in the labels of fp_join. '
                    || 'Keep one row for each key, or add a column to the key.') END
            ) AS l ON {1}$$,
            coalesce(fp_spelt(key), error('fpduck: fp_join needs a key: name a column.')),
            fp_spelt(key, pattern := 'r.{0} IS NOT DISTINCT FROM l.{0}', separator := ' AND ')))
    );

-- Each cell's `rows`, their `share` of the bag's and, if `sub_bag` is named, its number of `sub_bags`.
CREATE OR REPLACE TEMP MACRO fp_composition(source, bag, factors, sub_bag := NULL) AS TABLE
    WITH fp_composition_source AS (FROM query(__fp_rows(
             source, keys := fp_name_list(bag) || fp_name_list(factors) || fp_name_list(sub_bag)))),
         fp_composition_rows AS (FROM fp_counted('fp_composition_source'))
    FROM query(format($$
        SELECT * EXCLUDE ({0}), {0}
        FROM (
            SELECT sum(multiplicity)::BIGINT AS rows,
                   sum(multiplicity)::DOUBLE / sum(sum(multiplicity)) OVER (PARTITION BY {1}) AS share,
                   {2} {3}
            FROM fp_composition_rows
            GROUP BY {3})$$,
        if(fp_spelt(sub_bag) IS NULL, 'rows, share', 'rows, share, sub_bags'),
        coalesce(fp_spelt(bag), error('fpduck: fp_composition needs a bag: name a column.')),
        coalesce('count(DISTINCT (' || fp_spelt(sub_bag) || ')) AS sub_bags,', ''),
        fp_spelt(fp_name_list(bag) || fp_name_list(factors))));
