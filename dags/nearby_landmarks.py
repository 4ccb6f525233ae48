"""The Airflow DAG of `nearby_landmarks`."""

from mapfold.airflow import build_dag

dag = build_dag("nearby_landmarks")
