-- The parse tree of a statement.
SELECT json_serialize_sql($sql::VARCHAR, skip_null := true, skip_empty := true)
