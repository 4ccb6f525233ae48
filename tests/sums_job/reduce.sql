SELECT name, sum(amount)::BIGINT AS total
FROM mapped
GROUP BY name
ORDER BY name
