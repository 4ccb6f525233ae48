-- The structure that fits every object, and whether an integer may exceed a BIGINT.
SELECT json_group_structure(line::JSON), bool_or(regexp_matches(line, '[:,\[]\s*-?(9\d{18}|\d{20})'))
FROM lines
