-- The records of a document need not be adjacent, and then input order is not document order.
SELECT doc_number, position
FROM tokens
ORDER BY word_index, doc_number, position
