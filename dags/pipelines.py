"""An Airflow DAG for each pipeline that `mapfold.toml` adds."""

from mapfold.airflow.factory import build_dags

globals().update(build_dags(with_jobs=False))
