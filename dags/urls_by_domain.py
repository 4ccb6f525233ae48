"""The Airflow DAG of `urls_by_domain`."""

from mapfold.airflow import build_dag

dag = build_dag("urls_by_domain")
