-- The totals of a version: those of `added` minus those of `subtracted`. Each view has a key and a count.
WITH terms AS (
    SELECT key, total FROM added AS columns(key, total)
    UNION ALL
    SELECT key, -total FROM subtracted AS columns(key, total)
)
SELECT key, sum(total)::BIGINT AS total
FROM terms
GROUP BY key
HAVING sum(terms.total) != 0
ORDER BY key
