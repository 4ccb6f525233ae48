"""Errors, threads, resource limits and package data. Nothing here imports another package of mapfold."""
