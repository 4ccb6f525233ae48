-- A large file has several ranges.
SELECT file, sum(length)::BIGINT AS length
FROM file_ranges
GROUP BY file
ORDER BY file
