-- Each row as one line of JSON Lines.
SELECT to_json(struct_pack(*COLUMNS(*)))::VARCHAR || chr(10)
FROM batch
