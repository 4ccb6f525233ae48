-- For each file, the positions of the records whose key an earlier record has.
WITH duplicates AS (
    SELECT file, position
    FROM scanned
    SEMI JOIN (SELECT key FROM scanned GROUP BY key HAVING count(*) > 1) USING (key)
    QUALIFY row_number() OVER (PARTITION BY key ORDER BY record_id) > 1
)
SELECT file, list_sort(list(position)) AS positions
FROM duplicates
GROUP BY file
ORDER BY file
