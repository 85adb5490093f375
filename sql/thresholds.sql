-- fp_thresholds: what each choice of threshold would have caught, missed and cost.
-- This file needs DuckDB and algebra.sql:  .read algebra.sql  .read thresholds.sql

-- One spelling for a class, whatever its type: true, 1, 1.0 and '1' are one, and so are 'A' and 'a '.
CREATE OR REPLACE TEMP MACRO __fp_class_text(class) AS
    CASE lower(trim(class::VARCHAR))
        WHEN 'true' THEN '1'
        WHEN 'false' THEN '0'
        ELSE regexp_replace(lower(trim(class::VARCHAR)), '^(-?[0-9]+)\.0+$', '\1')
    END;

-- A row for each distinct `positive_probability`, for alarms at or above it, and one at infinity for no alarms.
-- Rows with no `label` are left out. A row with no probability never raises an alarm.
CREATE OR REPLACE TEMP MACRO fp_thresholds(verdicts, positive, miss_cost := 1, alarm_cost := 1) AS TABLE
    WITH fp_thresholds_source AS (FROM query(CASE
        WHEN positive IS NULL THEN error('fpduck: fp_thresholds needs positive: the class that an alarm is for.')
        WHEN NOT coalesce(try_cast(miss_cost AS DOUBLE) BETWEEN 0 AND 1e300 AND try_cast(alarm_cost AS DOUBLE) BETWEEN 0 AND 1e300, false)
            THEN error('fpduck: miss_cost and alarm_cost must be numbers of at least 0.')
        ELSE __fp_rows(verdicts)
    END)),
    -- The empty relation lends both columns, so that a source without one gets a plain refusal.
    fp_thresholds_cases AS (
        SELECT label, multiplicity, nullif(positive_probability::DOUBLE, 'nan') AS probability,
               -- Classes that differ only in case are two, if the table has this one exactly.
               if(bool_or(label::VARCHAR = positive::VARCHAR) OVER (), label::VARCHAR = positive::VARCHAR,
                  __fp_class_text(label) = __fp_class_text(positive)) AS is_positive
        FROM (FROM fp_counted('fp_thresholds_source')
              UNION ALL BY NAME SELECT NULL AS label, NULL AS positive_probability WHERE false)),
    fp_thresholds_totals AS (
        SELECT CASE
            WHEN count(*) = 0 THEN 0
            WHEN count(label) = 0 OR count(probability) = 0 THEN error(
                'fpduck: fp_thresholds needs values in the columns "label" and "positive_probability". '
                || 'Give it the result of fp_backtest or fp_cross_validate with positive := class.')
            WHEN NOT bool_or(is_positive) THEN error(format(
                'fpduck: no "label" is ''{}''. Name one that occurs as positive, such as ''{}''.',
                positive::VARCHAR, min(label::VARCHAR)))
            ELSE sum(multiplicity) FILTER (is_positive)
        END::BIGINT AS positives
        FROM fp_thresholds_cases),
    fp_thresholds_steps AS (
        SELECT probability AS threshold, multiplicity AS cases, multiplicity * is_positive::INTEGER AS hits
        FROM fp_thresholds_cases
        WHERE label IS NOT NULL AND probability IS NOT NULL
        UNION ALL
        SELECT 'infinity'::DOUBLE, 0, 0),
    fp_thresholds_counts AS (
        SELECT threshold, (sum(sum(cases)) OVER above)::BIGINT AS alarms, (sum(sum(hits)) OVER above)::BIGINT AS caught
        FROM fp_thresholds_steps
        GROUP BY threshold
        WINDOW above AS (ORDER BY threshold DESC))
    SELECT threshold, alarms, caught, positives - caught AS missed, alarms - caught AS false_alarms,
           caught::DOUBLE / nullif(alarms, 0) AS precision, caught::DOUBLE / nullif(positives, 0) AS recall,
           miss_cost::DOUBLE * missed + alarm_cost::DOUBLE * false_alarms AS cost
    FROM fp_thresholds_counts, fp_thresholds_totals
    ORDER BY threshold DESC;
