"""The Airflow plugin: a Datasets page, and a Report tab on each run of a mapfold DAG."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin


class _LazyApp:
    """Imports the routes on the first request: all processes load plugins, but only the API server needs routes."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from mapfold.airflow.routes import app

        await app(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "mapfold"
    fastapi_apps = [{"app": _LazyApp(), "url_prefix": "/mapfold", "name": "mapfold"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "Datasets", "href": "/mapfold/datasets", "destination": "nav", "url_route": "datasets"},
        {
            "name": "Report",
            "href": "/mapfold/{DAG_ID}/report?run={RUN_ID}",
            "destination": "dag_run",
            "url_route": "report",
            "applies_to": {"dag.tags.name": ["mapfold"]},
        },
    ]
