"""The Airflow DAG of `file_index`."""

from mapfold.airflow import build_dag

dag = build_dag("file_index")
