"""Which versions a user of Airflow's UI may see."""

from functools import cached_property
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from mapfold.catalog.log_state import Event
from mapfold.config.settings import Settings
from mapfold.storage.home import Home


class DatasetAccess:
    """A version is visible to those who may read the runs of the DAG that published it.

    One from the command line belongs to the pipelines of its dataset. Without any, it requires access to every DAG.
    """

    def __init__(self, user: Any, home: Home) -> None:
        self._user, self._home = user, home
        self._results: dict[str, bool] = {}

    def can_read_dag(self, dag_id: str) -> bool:
        if dag_id not in self._results:
            details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
            self._results[dag_id] = get_auth_manager().is_authorized_dag(
                method="GET", access_entity=DagAccessEntity.RUN, details=details, user=self._user
            )
        return self._results[dag_id]

    def can_read_version(self, dataset: str, event: Event) -> bool:
        dag_id, separator, _ = event["run_id"].partition("/")
        if separator:
            return self.can_read_dag(dag_id)
        owners = [pipeline.name for pipeline in self._settings.pipelines.values() if pipeline.dataset == dataset]
        return any(map(self.can_read_dag, owners)) or self.can_read_all_dags

    @cached_property
    def can_read_all_dags(self) -> bool:
        with create_session() as session:
            dag_ids = list(session.scalars(select(DagModel.dag_id)))
        return bool(dag_ids) and all(map(self.can_read_dag, dag_ids))

    @cached_property
    def _settings(self) -> Settings:
        return Settings(self._home)
