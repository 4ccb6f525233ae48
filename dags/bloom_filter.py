"""The Airflow DAG of `bloom_filter`."""

from mapfold.airflow import build_dag

dag = build_dag("bloom_filter")
