-- As group_by_key.sql, for the words of a stemmed index as they were written.
SELECT key, list_sort(list(record_id)) AS record_ids
FROM written
GROUP BY key
ORDER BY key
