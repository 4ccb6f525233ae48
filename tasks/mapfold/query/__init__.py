"""Queries on a published version."""
