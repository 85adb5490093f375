-- What PostgreSQL's clients read to list tables and columns. `fpduck serve` keeps it in a database of its
-- own, fills the served_* tables, and sends here every query that names one of these views or macros.
-- information_schema.x is called information_schema_x. What DuckDB has no equal of is an empty table.

CREATE TABLE served_database (name TEXT);
CREATE TABLE served_schemas (oid BIGINT, name TEXT);
CREATE TABLE served_relations (
    oid BIGINT, schema_oid BIGINT, name TEXT, kind TEXT, comment TEXT, definition TEXT, row_count BIGINT,
    primary_key SMALLINT[]);
CREATE TABLE served_columns (
    relation_oid BIGINT, number SMALLINT, name TEXT, type_oid BIGINT, modifier INT, required BOOL, comment TEXT);
CREATE TABLE served_types (
    oid BIGINT, name TEXT, sql_name TEXT, size SMALLINT, category TEXT, array_oid BIGINT, element_oid BIGINT);

-- Relations are numbered in twos: the odd number is the primary key's, and its index's.
CREATE VIEW served_keys AS
SELECT oid + 1 AS oid, oid AS relation_oid, schema_oid, name || '_pkey' AS name, primary_key AS numbers
FROM served_relations WHERE primary_key IS NOT NULL;

CREATE VIEW served_key_columns AS
SELECT k.*, c.name AS column_name, type_oid, modifier, list_position(k.numbers, c.number) AS place
FROM served_keys k JOIN served_columns c ON c.relation_oid = k.relation_oid AND list_contains(k.numbers, c.number);

-- pg_catalog

CREATE VIEW pg_roles AS
SELECT 10::BIGINT AS oid, 'fpduck' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
    false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit,
    NULL::TIMESTAMPTZ AS rolvaliduntil, false AS rolbypassrls;

CREATE VIEW pg_user AS
SELECT rolname AS usename, oid AS usesysid, false AS usecreatedb, false AS usesuper FROM pg_roles;

CREATE VIEW pg_database AS
SELECT 1::BIGINT AS oid, name AS datname, 10::BIGINT AS datdba, 6 AS encoding, 'c' AS datlocprovider,
    false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 0::BIGINT AS dattablespace, 'C' AS datcollate,
    'C' AS datctype, NULL::TEXT AS daticulocale, NULL::TEXT[] AS datacl
FROM served_database;

CREATE VIEW pg_namespace AS
SELECT oid, name AS nspname, 10::BIGINT AS nspowner, NULL::TEXT[] AS nspacl
FROM (FROM served_schemas UNION ALL SELECT 11, 'pg_catalog');

CREATE VIEW pg_am AS
FROM (VALUES (2::BIGINT, 'heap', 't'), (403, 'btree', 'i')) methods(oid, amname, amtype);

CREATE VIEW pg_class AS
SELECT oid, name AS relname, schema_oid AS relnamespace, 0::BIGINT AS reltype, 0::BIGINT AS reloftype,
    10::BIGINT AS relowner, CASE kind WHEN 'r' THEN 2 WHEN 'i' THEN 403 ELSE 0 END::BIGINT AS relam,
    0::BIGINT AS reltablespace, 0 AS relpages, row_count::FLOAT AS reltuples, 0::BIGINT AS reltoastrelid,
    primary_key IS NOT NULL AS relhasindex, false AS relisshared, 'p' AS relpersistence, kind AS relkind,
    (SELECT count(*) FROM served_columns WHERE relation_oid = oid)::SMALLINT AS relnatts,
    0::SMALLINT AS relchecks, false AS relhasrules, false AS relhastriggers, false AS relhassubclass,
    false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated, 'd' AS relreplident,
    false AS relispartition, NULL::TEXT[] AS relacl, NULL::TEXT[] AS reloptions, NULL::TEXT AS relpartbound
FROM (FROM served_relations UNION ALL BY NAME SELECT oid, schema_oid, name, 'i' AS kind FROM served_keys);

CREATE VIEW pg_type AS
SELECT oid, name AS typname, 11::BIGINT AS typnamespace, 10::BIGINT AS typowner, size AS typlen,
    size BETWEEN 1 AND 8 AS typbyval, 'b' AS typtype, category AS typcategory, true AS typisdefined,
    ',' AS typdelim, 0::BIGINT AS typrelid, element_oid AS typelem, array_oid AS typarray,
    if(category = 'A', 750, 100000 + 4 * oid) AS typinput, typinput + 1 AS typoutput,
    typinput + 2 AS typreceive, typinput + 3 AS typsend, false AS typnotnull, 'i' AS typalign, 'p' AS typstorage,
    0::BIGINT AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0::BIGINT AS typcollation, NULL::TEXT AS typdefault
FROM served_types;

-- Npgsql, which Power BI uses, and ADBC know a type by the name of the function that receives it.
CREATE VIEW pg_proc AS
SELECT DISTINCT typinput + step AS oid,
    CASE WHEN typcategory = 'A' THEN 'array_'
         WHEN typcategory IN ('D', 'T') OR typname IN ('json', 'numeric', 'uuid') THEN typname || '_'
         ELSE typname END || ['in', 'out', 'recv', 'send'][step + 1] AS proname,
    typnamespace AS pronamespace, typowner AS proowner, 'f' AS prokind, false AS proretset, 0::SMALLINT AS pronargs,
    0::BIGINT AS prorettype, []::BIGINT[] AS proargtypes, NULL::BIGINT[] AS proallargtypes,
    NULL::TEXT[] AS proargmodes, NULL::TEXT[] AS proargnames, NULL::TEXT AS proargdefaults
FROM pg_type, range(4) steps(step);

-- An index has columns too: psqlODBC finds a primary key through them.
CREATE VIEW pg_attribute AS
SELECT relation_oid AS attrelid, c.name AS attname, type_oid AS atttypid, -1 AS attstattarget, size AS attlen,
    number AS attnum, (category = 'A')::INT AS attndims, modifier AS atttypmod, 'p' AS attstorage,
    '' AS attcompression, required AS attnotnull, false AS atthasdef, '' AS attidentity, '' AS attgenerated,
    false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0::BIGINT AS attcollation,
    NULL::TEXT[] AS attacl, NULL::TEXT[] AS attoptions, NULL::TEXT[] AS attfdwoptions
FROM (FROM served_columns
      UNION ALL SELECT oid, place::SMALLINT, column_name, type_oid, modifier, false, NULL FROM served_key_columns) c
JOIN served_types t ON t.oid = type_oid;

CREATE VIEW pg_description AS
SELECT objoid, 1259::BIGINT AS classoid, objsubid, description
FROM (SELECT oid, 0, comment FROM served_relations
      UNION ALL SELECT relation_oid, number, comment FROM served_columns) comments(objoid, objsubid, description)
WHERE description IS NOT NULL;

CREATE VIEW pg_constraint AS
SELECT oid, name AS conname, schema_oid AS connamespace, 'p' AS contype, false AS condeferrable,
    false AS condeferred, true AS convalidated, relation_oid AS conrelid, 0::BIGINT AS contypid, oid AS conindid,
    0::BIGINT AS conparentid, 0::BIGINT AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype,
    ' ' AS confmatchtype, true AS conislocal, numbers AS conkey, NULL::SMALLINT[] AS confkey, NULL::TEXT AS conbin
FROM served_keys;

CREATE VIEW pg_index AS
SELECT oid AS indexrelid, relation_oid AS indrelid, len(numbers)::SMALLINT AS indnatts, indnatts AS indnkeyatts,
    true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary, false AS indisexclusion,
    false AS indisclustered, true AS indisvalid, false AS indisreplident, numbers AS indkey,
    repeat([0::BIGINT], indnatts) AS indclass, indclass AS indcollation, indclass::SMALLINT[] AS indoption,
    NULL::TEXT AS indexprs, NULL::TEXT AS indpred
FROM served_keys;

CREATE VIEW pg_tables AS
SELECT s.name AS schemaname, r.name AS tablename, 'fpduck' AS tableowner, NULL::TEXT AS tablespace,
    primary_key IS NOT NULL AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM served_relations r JOIN served_schemas s ON s.oid = schema_oid WHERE kind = 'r';

CREATE VIEW pg_views AS
SELECT s.name AS schemaname, r.name AS viewname, 'fpduck' AS viewowner,
    regexp_replace(definition, '(?s)^CREATE VIEW .*? AS ', '') AS definition
FROM served_relations r JOIN served_schemas s ON s.oid = schema_oid WHERE kind = 'v';

CREATE VIEW pg_indexes AS
SELECT s.name AS schemaname, r.name AS tablename, k.name AS indexname, NULL::TEXT AS tablespace
FROM served_keys k JOIN served_relations r ON r.oid = relation_oid JOIN served_schemas s ON s.oid = k.schema_oid;

CREATE VIEW pg_stat_user_tables AS
SELECT r.oid AS relid, s.name AS schemaname, r.name AS relname, row_count AS n_live_tup
FROM served_relations r JOIN served_schemas s ON s.oid = schema_oid WHERE kind = 'r';

CREATE VIEW pg_settings AS
SELECT name, setting, setting AS reset_val
FROM (VALUES ('max_index_keys', '32'), ('default_transaction_isolation', 'read committed'),
             ('standard_conforming_strings', 'on'),
             ('search_path', array_to_string(getvariable('schemas')::TEXT[], ', '))) settings(name, setting);

CREATE TABLE pg_attrdef (oid BIGINT, adrelid BIGINT, adnum SMALLINT, adbin TEXT);
CREATE TABLE pg_auth_members (roleid BIGINT, member BIGINT);
CREATE TABLE pg_collation (oid BIGINT, collname TEXT, collnamespace BIGINT);
CREATE TABLE pg_depend (
    classid BIGINT, objid BIGINT, objsubid INT, refclassid BIGINT, refobjid BIGINT, refobjsubid INT, deptype TEXT);
CREATE TABLE pg_enum (oid BIGINT, enumtypid BIGINT, enumsortorder FLOAT, enumlabel TEXT);
CREATE TABLE pg_extension (oid BIGINT, extname TEXT, extnamespace BIGINT, extversion TEXT);
CREATE TABLE pg_foreign_table (ftrelid BIGINT, ftserver BIGINT, ftoptions TEXT[]);
CREATE TABLE pg_inherits (inhrelid BIGINT, inhparent BIGINT, inhseqno INT, inhdetachpending BOOL);
CREATE TABLE pg_matviews (schemaname TEXT, matviewname TEXT, matviewowner TEXT, definition TEXT);
CREATE TABLE pg_opclass (oid BIGINT, opcname TEXT, opcnamespace BIGINT, opcdefault BOOL);
CREATE TABLE pg_policy (
    oid BIGINT, polname TEXT, polrelid BIGINT, polcmd TEXT, polpermissive BOOL, polroles BIGINT[], polqual TEXT,
    polwithcheck TEXT);
CREATE TABLE pg_publication (oid BIGINT, pubname TEXT, puballtables BOOL);
CREATE TABLE pg_publication_namespace (oid BIGINT, pnpubid BIGINT, pnnspid BIGINT);
CREATE TABLE pg_publication_rel (oid BIGINT, prpubid BIGINT, prrelid BIGINT, prqual TEXT, prattrs SMALLINT[]);
CREATE TABLE pg_range (rngtypid BIGINT, rngsubtype BIGINT, rngmultitypid BIGINT);
CREATE TABLE pg_sequence (
    seqrelid BIGINT, seqtypid BIGINT, seqstart BIGINT, seqincrement BIGINT, seqmax BIGINT, seqmin BIGINT,
    seqcache BIGINT, seqcycle BOOL);
CREATE TABLE pg_statistic_ext (
    oid BIGINT, stxrelid BIGINT, stxname TEXT, stxnamespace BIGINT, stxstattarget INT, stxkind TEXT[]);
CREATE TABLE pg_tablespace (oid BIGINT, spcname TEXT);
CREATE TABLE pg_policies (schemaname TEXT, tablename TEXT, policyname TEXT);
CREATE TABLE pg_language (oid BIGINT, lanname TEXT);
CREATE TABLE pg_rewrite (oid BIGINT, rulename TEXT, ev_class BIGINT);
CREATE TABLE pg_shdescription (objoid BIGINT, classoid BIGINT, description TEXT);
CREATE TABLE pg_trigger (oid BIGINT, tgrelid BIGINT, tgname TEXT, tgfoid BIGINT, tgisinternal BOOL);

-- Functions. Lookups go through a map, so that no subquery is correlated: DuckDB refuses those in outer joins.

CREATE MACRO served_quoted(name) AS
    if(regexp_full_match(name, '[a-z_][a-z0-9_]*'), name, '"' || replace(name, '"', '""') || '"');

CREATE MACRO parse_ident(name) AS
    list_transform(regexp_extract_all(name, '"([^"]|"")+"|[^".]+'),
                   lambda part: if(part[1] = '"', replace(part[2:-2], '""', '"'), lower(part)));

CREATE VIEW served_names AS
SELECT r.oid, served_quoted(r.name) AS bare, served_quoted(s.name) || '.' || bare AS qualified,
    list_position(getvariable('schemas')::TEXT[], s.name) AS place,
    coalesce(place = min(place) OVER (PARTITION BY r.name), false) AS visible
FROM served_relations r JOIN served_schemas s ON s.oid = schema_oid;

CREATE MACRO pg_table_is_visible(id) AS
    list_contains((SELECT list(oid) FROM served_names WHERE visible), id::BIGINT // 2 * 2);
CREATE MACRO regclass_name(id) AS
    (SELECT map(list(oid), list(if(visible, bare, qualified))) FROM served_names)[id::BIGINT];
CREATE MACRO to_regclass(wanted) AS coalesce(
    try_cast(wanted AS BIGINT),
    MAP {'pg_class': 1259, 'pg_type': 1247, 'pg_proc': 1255, 'pg_database': 1262, 'pg_constraint': 2606,
         'pg_namespace': 2615}[replace(wanted, 'pg_catalog.', '')],
    (SELECT map(list(name), list(oid))
     FROM (SELECT replace(spelt, '"', '') AS name, min(oid) AS oid
           FROM (SELECT qualified AS spelt, oid FROM served_names UNION SELECT bare, oid FROM served_names WHERE visible)
           GROUP BY name))[replace(wanted, '"', '')]);
CREATE MACRO regproc_name(id) AS (SELECT map(list(oid), list(proname)) FROM pg_proc)[id::BIGINT];
CREATE MACRO to_regproc(wanted) AS
    (SELECT map(list(proname), list(oid)) FROM pg_proc)[replace(wanted, 'pg_catalog.', '')];
CREATE MACRO regtype_name(id) AS (SELECT map(list(oid), list(sql_name)) FROM served_types)[id::BIGINT];
CREATE MACRO to_regtype(wanted) AS (SELECT min(oid) FROM served_types WHERE wanted IN (name, sql_name));
CREATE MACRO regnamespace_name(id) AS (SELECT map(list(oid), list(nspname)) FROM pg_namespace)[id::BIGINT];
CREATE MACRO to_regnamespace(wanted) AS (SELECT min(oid) FROM pg_namespace WHERE nspname = wanted);

CREATE MACRO format_type(id, modifier) AS
    if(id = 1700 AND modifier >= 4, format('numeric({},{})', (modifier - 4) >> 16, (modifier - 4) & 65535),
       regtype_name(id));
CREATE MACRO col_description(id, nth) AS
    (SELECT map(list([objoid, objsubid]), list(description)) FROM pg_description)[[id::BIGINT, nth::BIGINT]];
CREATE MACRO obj_description(id, catalog := NULL) AS col_description(id, 0);
CREATE MACRO pg_get_viewdef(id, pretty := NULL) AS
    (SELECT map(list(oid), list(regexp_replace(definition, '(?s)^CREATE VIEW .*? AS ', '')))
     FROM served_relations)[id::BIGINT];
CREATE MACRO served_key_names(id) AS
    (SELECT map(list(oid), list(names))
     FROM (SELECT oid, list(served_quoted(column_name) ORDER BY place) AS names FROM served_key_columns GROUP BY oid)
    )[id::BIGINT];
CREATE MACRO pg_get_constraintdef(id, pretty := NULL) AS
    'PRIMARY KEY (' || array_to_string(served_key_names(id), ', ') || ')';
CREATE MACRO pg_get_indexdef(id, nth := 0, pretty := NULL) AS
    if(nth > 0, served_key_names(id)[nth],
       'CREATE UNIQUE INDEX ON ' || regclass_name(id - 1) || ' USING btree ('
       || array_to_string(served_key_names(id), ', ') || ')');
CREATE MACRO _pg_expandarray(items) AS unnest(list_transform(items, lambda item, place: {'x': item, 'n': place}));
CREATE MACRO pg_get_keywords() AS TABLE FROM (VALUES ('qualify'), ('pivot'), ('unpivot')) words(word);
CREATE MACRO pg_get_userbyid(id) AS 'fpduck';
CREATE MACRO pg_encoding_to_char(id) AS 'UTF8';
CREATE MACRO pg_is_in_recovery() AS false;
CREATE MACRO pg_relation_is_publishable(id) AS false;
CREATE MACRO pg_get_expr(tree, id, pretty := NULL) AS tree::TEXT;
CREATE MACRO pg_get_serial_sequence(relation, name) AS NULL::TEXT;
CREATE MACRO pg_get_statisticsobjdef_columns(id) AS NULL::TEXT;
CREATE MACRO pg_get_function_result(id) AS NULL::TEXT;
CREATE MACRO pg_get_function_arguments(id) AS NULL::TEXT;
CREATE MACRO pg_get_partkeydef(id) AS NULL::TEXT;
CREATE MACRO pg_get_ruledef(id, pretty := NULL) AS NULL::TEXT;
CREATE MACRO pg_tablespace_location(id) AS NULL::TEXT;
CREATE MACRO shobj_description(id, catalog) AS NULL::TEXT;
CREATE MACRO pg_type_is_visible(id) AS true;
CREATE MACRO pg_function_is_visible(id) AS true;

-- DuckDB keeps no sizes and no counts of scans.
CREATE MACRO pg_table_size(id) AS NULL::BIGINT;
CREATE MACRO pg_indexes_size(id) AS NULL::BIGINT;
CREATE MACRO pg_database_size(id) AS NULL::BIGINT;
CREATE MACRO pg_relation_size(id, fork := NULL) AS NULL::BIGINT;
CREATE MACRO pg_total_relation_size(id) AS NULL::BIGINT;
CREATE MACRO pg_stat_get_numscans(id) AS NULL::BIGINT;

-- The one user may read everything that is listed, and change nothing.
CREATE MACRO has_table_privilege
    (relation, privilege) AS privilege ILIKE '%select%', (who, relation, privilege) AS privilege ILIKE '%select%';
CREATE MACRO has_any_column_privilege
    (relation, privilege) AS privilege ILIKE '%select%', (who, relation, privilege) AS privilege ILIKE '%select%';
CREATE MACRO has_column_privilege
    (relation, name, privilege) AS privilege ILIKE '%select%',
    (who, relation, name, privilege) AS privilege ILIKE '%select%';
CREATE MACRO has_schema_privilege
    (name, privilege) AS privilege ILIKE '%usage%', (who, name, privilege) AS privilege ILIKE '%usage%';
CREATE MACRO has_database_privilege
    (name, privilege) AS privilege ILIKE '%connect%', (who, name, privilege) AS privilege ILIKE '%connect%';
CREATE MACRO pg_has_role(role, privilege) AS true, (who, role, privilege) AS true;

-- information_schema

CREATE VIEW information_schema_schemata AS
SELECT d.name AS catalog_name, s.name AS schema_name, 'fpduck' AS schema_owner FROM served_database d, served_schemas s;

CREATE VIEW served_places AS
SELECT r.oid, d.name AS table_catalog, s.name AS table_schema, r.name AS table_name, kind
FROM served_database d, served_relations r JOIN served_schemas s ON s.oid = schema_oid;

CREATE VIEW information_schema_tables AS
SELECT * EXCLUDE (oid, kind), if(kind = 'v', 'VIEW', 'BASE TABLE') AS table_type, 'NO' AS is_insertable_into,
    'NO' AS is_typed
FROM served_places;

CREATE VIEW information_schema_views AS
SELECT * EXCLUDE (oid, kind), pg_get_viewdef(oid) AS view_definition, 'NO' AS is_updatable
FROM served_places WHERE kind = 'v';

CREATE VIEW information_schema_columns AS
SELECT table_catalog, table_schema, table_name, c.name AS column_name, number::INT AS ordinal_position,
    NULL::TEXT AS column_default, if(required, 'NO', 'YES') AS is_nullable,
    if(category = 'A', 'ARRAY', sql_name) AS data_type,
    NULL::INT AS character_maximum_length, NULL::INT AS character_octet_length,
    CASE WHEN modifier >= 4 THEN (modifier - 4) >> 16 WHEN t.name = 'float8' THEN 53 WHEN t.name = 'float4' THEN 24
         WHEN t.name LIKE 'int_' THEN size * 8 END AS numeric_precision,
    CASE WHEN t.name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
    CASE WHEN modifier >= 4 THEN (modifier - 4) & 65535 WHEN t.name LIKE 'int_' THEN 0 END AS numeric_scale,
    CASE WHEN t.name = 'date' THEN 0 WHEN category IN ('D', 'T') THEN 6 END AS datetime_precision,
    NULL::TEXT AS collation_name, NULL::TEXT AS domain_name, table_catalog AS udt_catalog,
    'pg_catalog' AS udt_schema, t.name AS udt_name, 'NO' AS is_identity, 'NEVER' AS is_generated,
    'NO' AS is_updatable
FROM served_places p JOIN served_columns c ON relation_oid = p.oid JOIN served_types t ON t.oid = type_oid
ORDER BY table_schema, table_name, number;

CREATE VIEW information_schema_table_constraints AS
SELECT table_catalog AS constraint_catalog, table_schema AS constraint_schema, name AS constraint_name,
    table_catalog, table_schema, table_name, 'PRIMARY KEY' AS constraint_type, 'NO' AS is_deferrable
FROM served_places p JOIN served_keys ON relation_oid = p.oid;

CREATE VIEW information_schema_key_column_usage AS
SELECT table_catalog AS constraint_catalog, table_schema AS constraint_schema, name AS constraint_name,
    table_catalog, table_schema, table_name, column_name, place AS ordinal_position,
    NULL::INT AS position_in_unique_constraint
FROM served_places p JOIN served_key_columns ON relation_oid = p.oid;

CREATE TABLE information_schema_referential_constraints (
    constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT, unique_constraint_catalog TEXT,
    unique_constraint_schema TEXT, unique_constraint_name TEXT, update_rule TEXT, delete_rule TEXT);

CREATE VIEW information_schema_character_sets AS SELECT 'UTF8' AS character_set_name;
