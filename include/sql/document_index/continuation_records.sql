-- Each record that continues a document, with the document's first record and its own first position in the document.
SELECT
    record_id,
    min(record_id) OVER earlier_records AS first_record_id,
    (sum(position_count) OVER earlier_records - position_count)::INTEGER AS first_position
FROM records
SEMI JOIN (SELECT doc_id FROM records GROUP BY doc_id HAVING count(*) > 1) USING (doc_id)
WINDOW earlier_records AS (PARTITION BY doc_id ORDER BY record_id)
QUALIFY record_id != first_record_id
