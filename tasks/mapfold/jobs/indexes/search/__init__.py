"""Answers queries on a version of an index. Nothing in this package affects the rows that a run writes."""
