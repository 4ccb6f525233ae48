"""The Airflow DAG of `positional_index`."""

from mapfold.airflow import build_dag

dag = build_dag("positional_index")
