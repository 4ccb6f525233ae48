-- A column for each key of `$structure`.
SELECT unnest(json_transform(line, $structure))
FROM lines
