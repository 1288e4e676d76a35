-- Predicts "default". The score and probability are of "1".
-- Written for PostgreSQL by rosenblatt 0.3.0.
-- First run SET jit = off; as compiling a long query can take minutes and gigabytes.
-- OFFSET 0 keeps each step from being worked out twice.
WITH inputs AS (
  -- Numbers as doubles, dates as seconds since 1970 in UTC, and categories as text.
  SELECT
    nullif(nullif(trim(t."income"::text), '')::float8, 'NaN') AS "income"
  FROM "data" AS t
  OFFSET 0
), features AS (
  -- The model's inputs. A category that training did not keep is NULL.
  SELECT
    "income"
  FROM inputs
  OFFSET 0
), scores AS (
  -- The base, and the points of each input, pair and gate.
  SELECT
    0.21620032191276467::float8
      + CASE WHEN "income" IS NULL THEN 0
        ELSE -0.00024382346505172226 * (least(greatest("income", 18000.0), 66000.0) - (43930.17333333334)) END AS score
  FROM features
  OFFSET 0
)
SELECT
  CASE WHEN score > 0 THEN 1 ELSE 0 END AS prediction,
  score,
  1 / (1 + exp(-least(greatest(score, -700), 700))) AS probability
FROM scores
