-- One stage of the rule of Spallanzani et al., "A fingerprint of a heterogeneous data set" (2021), as
-- views over the bag algebra and the public functions. fp_views stores them; copy them to write a rule of
-- your own.
--
-- It reads two tables or views, either of which may also have a `multiplicity`:
--
--   CREATE VIEW training AS SELECT label, [q1, q2] AS levels, [x1, x2] AS x FROM labelled_rows;
--   CREATE VIEW unlabelled AS SELECT bag, [q1, q2] AS levels, [x1, x2] AS x FROM new_rows;
--
-- The results are the views `scores` and `verdicts`. A bag that matches no class is in neither.

CREATE OR REPLACE TEMP VIEW settings AS
SELECT 2 AS n_pcs, 0.1e0 AS tau;

-- Each class's bags, pooled, and the new bags. Rows with a missing feature are left out.
CREATE OR REPLACE TEMP VIEW class_rows AS
FROM fp_project('training', ['label', 'levels', 'x'])
WHERE label IS NOT NULL AND list_bool_and([coalesce(isfinite(value), false) FOR value IN x]);

CREATE OR REPLACE TEMP VIEW bag_rows AS
FROM fp_project('unlabelled', ['bag', 'levels', 'x'])
WHERE list_bool_and([coalesce(isfinite(value), false) FOR value IN x]);

-- The fingerprint of each acceptable group.
CREATE OR REPLACE TEMP VIEW class_fingerprints AS
SELECT label, levels, fp_fingerprint(list(x), list(multiplicity)) AS fingerprint
FROM class_rows
GROUP BY label, levels
HAVING fingerprint IS NOT NULL;

CREATE OR REPLACE TEMP VIEW bag_fingerprints AS
SELECT bag, levels, fp_fingerprint(list(x), list(multiplicity)) AS fingerprint
FROM bag_rows
GROUP BY bag, levels
HAVING fingerprint IS NOT NULL;

-- How far a group's own rows lie from its mean: m on average, give or take s.
-- The floor under s is for a group with one row more than features, whose rows are all equally far.
CREATE OR REPLACE TEMP VIEW class_spreads AS
WITH distances AS (
    SELECT label, levels, multiplicity, fp_mahalanobis(x, fingerprint) AS distance
    FROM class_rows JOIN class_fingerprints USING (label, levels))
SELECT label, levels,
       weighted_avg(distance, multiplicity) AS m,
       sqrt(greatest(weighted_avg(distance ** 2, multiplicity) - m ** 2, (1e-6 * m) ** 2)) AS s
FROM distances
GROUP BY label, levels;

-- A bag's cell matches a class's group when both are acceptable.
CREATE OR REPLACE TEMP VIEW matches AS
SELECT bag, label, levels, c.fingerprint, m, s, fp_alignment(b.fingerprint, c.fingerprint, n_pcs) AS beta
FROM bag_fingerprints AS b
JOIN class_fingerprints AS c USING (levels)
JOIN class_spreads USING (label, levels)
CROSS JOIN settings;

CREATE OR REPLACE TEMP VIEW scores AS
WITH cells AS (
    SELECT bag, label, levels, any_value(beta) AS beta,
           weighted_avg((fp_mahalanobis(x, fingerprint) - m) / s, multiplicity) AS alpha
    FROM matches JOIN bag_rows USING (bag, levels)
    GROUP BY bag, label, levels)
SELECT bag, label AS class, count(*) AS groups, avg(alpha) AS alpha, avg(beta) AS beta
FROM cells
GROUP BY bag, label;

-- The lowest alpha wins if it is clearly lower than the next. If not, beta decides between the two.
CREATE OR REPLACE TEMP VIEW verdicts AS
WITH finalists AS (
    FROM scores QUALIFY row_number() OVER (PARTITION BY bag ORDER BY alpha, class) <= 2)
SELECT bag,
       CASE WHEN min(alpha) < (1 - tau) * max(alpha) THEN first(class ORDER BY alpha, class)
            ELSE first(class ORDER BY beta DESC, class) END AS prediction
FROM finalists CROSS JOIN settings
GROUP BY bag, tau;
