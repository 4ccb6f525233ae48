-- The rows that only one of two versions has, however often. Old rows weigh -1, and new rows 1.
SELECT * EXCLUDE (mapfold_weight), min(mapfold_weight)::BIGINT AS mapfold_weight
FROM weighted
GROUP BY ALL
HAVING min(weighted.mapfold_weight) = max(weighted.mapfold_weight)
