-- The hotels sorted by id, and those of one id in input order. A column such as `hotel_0` is one of `keep_columns`.
SELECT key AS hotel_id, COLUMNS('^(lat|lon|hotel_\d+)$')
FROM scanned
ORDER BY key, record_id
