-- A column such as `landmark_0` is one of `keep_columns`.
SELECT * EXCLUDE (bucket)
FROM landmarks
ORDER BY join_key
