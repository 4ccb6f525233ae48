"""The Airflow DAG of `neighbor_average`."""

from mapfold.airflow import build_dag

dag = build_dag("neighbor_average")
