SELECT word, sum(uses)::BIGINT AS count
FROM mapped
GROUP BY word
HAVING count >= $min_count
ORDER BY word
