-- The smallest shape that contains every cell. A key is the row index times $max_cols plus the column index.
SELECT coalesce(max(key // $max_cols) + 1, 0) AS row_count, coalesce(max(key % $max_cols) + 1, 0) AS column_count
FROM scanned
