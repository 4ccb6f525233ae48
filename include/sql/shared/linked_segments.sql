-- The first and the last segment of each id that is in several. Stored segments have no id in common with each other.
WITH new_spans AS MATERIALIZED (
    SELECT id, min(segment_index) AS first_index, max(segment_index) AS last_index
    FROM new_ids
    GROUP BY id
)
SELECT first_index, last_index
FROM new_spans
WHERE first_index < last_index
UNION
SELECT least(first_index, segment_index), greatest(last_index, segment_index)
FROM stored_ids
JOIN new_spans USING (id)
ORDER BY ALL
