-- Classifies the rows of `net_rows`. An `identity` that is both removed and added is a change.
-- An identity that occurs several times on a side is matched one to one.
WITH expanded AS (
    SELECT identity, content, mapfold_weight > 0 AS is_new, unnest(range(abs(mapfold_weight)))
    FROM net_rows
),
-- Within an identity the old rows come first, so row `row_rank` matches row `old_count + row_rank` if both exist.
ranked AS (
    SELECT
        *,
        row_number() OVER same_identity AS row_rank,
        count(*) OVER same_identity AS row_count,
        count_if(NOT is_new) OVER same_identity AS old_count
    FROM expanded
    WINDOW same_identity AS (
        PARTITION BY identity ORDER BY is_new, content ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
)
SELECT
    content.*,
    CASE WHEN NOT is_new THEN 'removed' WHEN row_rank <= 2 * old_count THEN 'changed' ELSE 'added' END AS change
FROM ranked
WHERE row_rank > least(old_count, row_count - old_count)  -- omits the old row of each match
ORDER BY identity
