-- All people sorted by name, with their rows of `names`, and the rank by which `top` breaks ties: numeric if all
-- names are integers. In a bipartite graph, only the names of the first kind decide that.
WITH people AS (SELECT name, bool_or(is_person) AS is_person, list(record_id) AS record_ids FROM names GROUP BY name),
name_type AS (SELECT bool_and(regexp_full_match(name::VARCHAR, '-?[0-9]{1,38}')) AS is_integer FROM people WHERE is_person)
SELECT
    name,
    record_ids,
    row_number() OVER (ORDER BY CASE WHEN is_integer THEN try_cast(name AS HUGEINT) END, name) AS tie_rank
FROM people, name_type
ORDER BY name
