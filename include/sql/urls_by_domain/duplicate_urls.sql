-- Each URL that equals an earlier one. Only the URLs whose hash is not unique are compared as text.
WITH candidates AS MATERIALIZED (
    SELECT key, suffix, suffixes.record_id
    FROM suffixes
    SEMI JOIN (SELECT hash FROM suffixes GROUP BY hash HAVING count(*) > 1) USING (hash)
    JOIN packed ON packed.record_id = suffixes.file_base_id + suffixes.packed_row
)
SELECT key, record_id
FROM candidates
ANTI JOIN (SELECT min(record_id) AS record_id FROM candidates GROUP BY key, suffix) USING (record_id)
ORDER BY record_id
