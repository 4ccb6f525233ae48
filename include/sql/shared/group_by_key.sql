-- Each key with the record ids of its packed rows. Sorted record ids put the key's items in input order.
SELECT key, list_sort(list(record_id)) AS record_ids, sum(count)::BIGINT AS item_count
FROM packed
GROUP BY key
ORDER BY key
