SELECT
    split_part(text, ' ', 1) AS name,
    try_cast(split_part(text, ' ', 2) AS BIGINT) AS amount,
    line_id,
    CASE WHEN amount IS NULL THEN 'no number' END AS reject
FROM lines
