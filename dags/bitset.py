"""The Airflow DAG of `bitset`."""

from mapfold.airflow import build_dag

dag = build_dag("bitset")
