-- For the report: why records were rejected, the commonest reason first.
SELECT reason, count(*) AS records
FROM rejects
GROUP BY reason
ORDER BY records DESC, reason
