"""DuckDB connections, and the statements of `include/sql`."""
