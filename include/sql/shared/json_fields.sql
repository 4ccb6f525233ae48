-- For each line, the values at $pointers as text, and their `JsonType` codes. Invalid JSON has no values.
WITH objects AS (SELECT CASE WHEN json_valid(line) THEN line ELSE '{}' END AS object FROM lines)
SELECT
    json_extract_string(object, $pointers) AS fields,
    [
        CASE WHEN json_type IS NULL THEN 0 ELSE coalesce(list_position(['OBJECT', 'ARRAY', 'DOUBLE'], json_type), 4) END
        FOR json_type IN json_type(object, $pointers)
    ]::TINYINT[] AS type_codes
FROM objects
