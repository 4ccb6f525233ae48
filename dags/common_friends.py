"""The Airflow DAG of `common_friends`."""

from mapfold.airflow import build_dag

dag = build_dag("common_friends")
