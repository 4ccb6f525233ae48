-- Records with one id are one document. Documents are ordered by their first record.
SELECT doc_id, sum(length)::BIGINT AS length
FROM records
GROUP BY doc_id
ORDER BY min(record_id)
