-- Whether each line is a JSON object.
SELECT CASE WHEN json_valid(line) THEN json_type(line) = 'OBJECT' ELSE false END AS is_object
FROM lines
