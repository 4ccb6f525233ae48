-- A bitwise operation on any number of bitmaps. A bitmap that lacks a word has 0 there.
WITH operands AS (
    SELECT word, bits, true AS is_first FROM first_set
    UNION ALL
    SELECT word, bits, false FROM other_sets
)
SELECT
    word,
    CASE any_value(operation)
        WHEN 'and' THEN if(count(*) = any_value(set_count), bit_and(operands.bits), 0)
        WHEN 'or' THEN bit_or(operands.bits)
        WHEN 'xor' THEN bit_xor(operands.bits)
        ELSE bit_or(if(is_first, operands.bits, 0)) & ~bit_or(if(is_first, 0, operands.bits))
    END AS result_bits
FROM operands, options
GROUP BY word
HAVING result_bits != 0
ORDER BY word
