"""A user's job has only the generic queries."""

from mapfold.query.job_queries import JobQueries

QUERIES = JobQueries(has_duplicate_rows=True)
