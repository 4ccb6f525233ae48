-- The rows whose multiplicity differs between two versions, with the difference. Old rows weigh -1, and new rows 1.
SELECT * EXCLUDE (mapfold_weight), sum(mapfold_weight)::BIGINT AS mapfold_weight
FROM weighted
GROUP BY ALL
HAVING sum(weighted.mapfold_weight) != 0
