-- Takes the place of the macro in algebra.sql, so that the algebra reads a file as the calls do.
CREATE OR REPLACE TEMP MACRO __fp_rows(source, keys := NULL) AS
    CASE WHEN regexp_matches(source, '(?i){endings}')
        THEN __fp_sql('rows', {'source': source, 'key': keys})
        ELSE __fp_named_rows(source)
    END;

-- Take the place of the macros in windows.sql.
CREATE OR REPLACE TEMP MACRO __fp_timed_rows(source, role, unit, "time") AS
    __fp_sql('rows', {'source': source, 'role': role, 'unit': unit, 'time': "time"});
CREATE OR REPLACE TEMP MACRO __fp_looking_ahead(sql, horizon) AS
    CASE WHEN horizon IS NULL THEN sql ELSE __fp_sql('looking_ahead', {'sql': sql, 'horizon': horizon}) END;
