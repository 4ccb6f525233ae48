-- Each split counts its own words, so that the shuffle moves one row for each word and not for each use.
SELECT word, count(*) AS uses
FROM (SELECT unnest(regexp_extract_all(lower(text), '[\pL\pM\pN]+')) AS word FROM lines)
GROUP BY word
