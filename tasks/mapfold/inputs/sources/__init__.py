"""A *source* is a set of files that SQL reads as one table, with all their columns and one type for each."""
