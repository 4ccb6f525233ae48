"""The Airflow DAG of `document_index`."""

from mapfold.airflow import build_dag

dag = build_dag("document_index")
