"""Declarations of jobs, parameters, tables and policies. DAG files import these, so they import nothing heavy."""
