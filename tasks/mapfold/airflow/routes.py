"""The routes of the Report tab and of the Datasets page. Each requires Airflow's login."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from airflow.api_fastapi.core_api.security import get_user
from airflow.models import connection
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from mapfold.airflow.access import DatasetAccess
from mapfold.airflow.connection import configure_s3_connection
from mapfold.catalog.dataset import Dataset
from mapfold.catalog.reference import Reference
from mapfold.catalog.version import Version
from mapfold.common.errors import CorruptFile, MapfoldError
from mapfold.published import Published
from mapfold.report.comparison import describe_row_changes, load_previous_version
from mapfold.report.page import render_chart, render_page, render_report, render_rows
from mapfold.spec.params import DATASET_NAME_PATTERN
from mapfold.storage.home import Home

MAX_LISTED_VERSIONS = 10
IMMUTABLE_HEADERS = {"Cache-Control": "private, max-age=86400", "X-Content-Type-Options": "nosniff"}

app = FastAPI(openapi_url=None)


@dataclass(frozen=True)
class Session:
    """The state of one request."""

    home: Home
    access: DatasetAccess
    base_path: str

    def open_version(self, version_id: str) -> Published:
        """A version that the user may not read is reported as a missing one is."""
        name, directory_name = Reference.parse(version_id)
        dataset = Dataset.from_name(self.home, name)
        for event in dataset.log.read_state().versions.values():
            if event["folder"] == directory_name and self.access.can_read_version(name, event):
                return Published(dataset.load_event_version(event), self.home)
        raise HTTPException(404, f"The version {version_id} has been pruned, or you may not read it.")

    def load_previous_version(self, published: Published) -> Version | None:
        with suppress(HTTPException, CorruptFile):
            previous = load_previous_version(published.version)
            return previous and self.open_version(previous.version_id).version
        return None

    def render_report(self, published: Published, **options: Any) -> HTMLResponse:
        previous, build_url = self.load_previous_version(published), self.bind_urls(published.version_id)
        return HTMLResponse(render_report(published, previous, build_url, **options))

    def bind_urls(self, version_id: str = "") -> Any:
        def build_url(route: str, **query: Any) -> str:
            return (
                f"{self.base_path}/{route}?{urlencode(({'id': version_id} if version_id else {}) | query, doseq=True)}"
            )

        return build_url


def _start_session(request: Request, user: Annotated[Any, Depends(get_user)]) -> Session:
    configure_s3_connection(get_connection=connection.Connection.get_connection_from_secrets)
    home = Home.from_environment()
    return Session(home, DatasetAccess(user, home), request.scope["root_path"])


type SessionParam = Annotated[Session, Depends(_start_session)]
type VersionId = Annotated[str, Query(alias="id")]
type PageIndex = Annotated[int, Query(ge=0)]


@app.exception_handler(HTTPException)
def show_http_error(request: Request, error: HTTPException) -> Response:
    if error.status_code in (401, 403) and "text/html" in request.headers.get("accept", ""):
        airflow_path = request.scope["root_path"].removesuffix("/mapfold")
        return RedirectResponse(f"{airflow_path}/api/v2/auth/login?{urlencode({'next': request.url})}")
    return HTMLResponse(render_page("page", note=error.detail), error.status_code)


@app.exception_handler(MapfoldError)
def show_error(request: Request, error: MapfoldError) -> Response:
    return HTMLResponse(render_page("page", note=str(error)), 400)


@app.get("/datasets")
def list_datasets(session: SessionParam, name: str | None = None) -> HTMLResponse:
    datasets: list[dict[str, Any]] = []
    for dataset_name in (
        [name]
        if name
        else filter(DATASET_NAME_PATTERN.fullmatch, session.home.storage.list_names(session.home.datasets))
    ):
        try:
            state = Dataset.from_name(session.home, dataset_name).log.read_state()
        except CorruptFile as error:
            datasets += [{"name": dataset_name, "error": str(error)}] * session.access.can_read_all_dags
            continue
        events = [event for event in state.versions.values() if session.access.can_read_version(dataset_name, event)]
        events.sort(key=lambda event: (event.get("date") or "", event["version"]), reverse=True)
        current_numbers = {lineage.current_version for lineage in state.lineages.values()}
        datasets += [{"name": dataset_name, "events": events, "current_numbers": current_numbers}] * bool(events)
    max_count = None if name else MAX_LISTED_VERSIONS
    return HTMLResponse(render_page("datasets", datasets=datasets, url=session.bind_urls(), max_listed_count=max_count))


@app.get("/{dag_id}/report")
def get_run_report(session: SessionParam, dag_id: str, run: str) -> HTMLResponse:
    if not session.access.can_read_dag(dag_id):
        raise HTTPException(404, f"There is no DAG {dag_id} that you may read.")
    if (version_id := _read_published_id(dag_id, run) or _find_published_id(session.home, f"{dag_id}/{run}")) is None:
        return HTMLResponse(render_page("page", note="This run has no version: it is unfinished, failed or skipped."))
    published = session.open_version(version_id)
    is_own_version = published.version.manifest.run == f"{dag_id}/{run}"
    note = None if is_own_version else f"This run published nothing. It found {published.label} current."
    return session.render_report(published, note=note)


@app.get("/version")
def get_report(
    session: SessionParam, version_id: VersionId, q: Annotated[list[str] | None, Query()] = None, page: PageIndex = 0
) -> HTMLResponse:
    return session.render_report(session.open_version(version_id), query=q or (), page=page)


@app.get("/rows")
def get_rows(session: SessionParam, version_id: VersionId, table: str, page: PageIndex = 0) -> HTMLResponse:
    return HTMLResponse(render_rows(session.open_version(version_id), session.bind_urls(version_id), table, page))


@app.get("/chart")
def get_chart(session: SessionParam, version_id: VersionId, name: str) -> Response:
    headers = IMMUTABLE_HEADERS | {
        "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    }
    return Response(render_chart(session.open_version(version_id).version, name), 200, headers, "image/svg+xml")


@app.get("/changes")
def get_changes(session: SessionParam, version_id: VersionId) -> HTMLResponse:
    published = session.open_version(version_id)
    previous = session.load_previous_version(published)
    note = previous and describe_row_changes(published, previous)
    return HTMLResponse(render_page("page", note=note, is_embedded=True), headers=IMMUTABLE_HEADERS)


@app.get("/download")
def download_table(session: SessionParam, version_id: VersionId, table: str, format: str) -> StreamingResponse:
    published = session.open_version(version_id)
    chunks: Iterator[bytes] = map(bytes, published.stream.export(format, table))
    first_chunk = next(chunks, b"")  # an error can be shown only before the response starts
    stem = published.label.replace("@", "-") + f"-{table}" * (table != "result")
    disposition = f"attachment; filename*=UTF-8''{quote(stem + published.exporter.get_suffix(format))}"
    headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(chain([first_chunk], chunks), media_type="application/octet-stream", headers=headers)


def _read_published_id(dag_id: str, run_id: str) -> str | None:
    """Return the version id in the output of the run's task `publish`."""
    with create_session() as session:
        for xcom in session.scalars(XComModel.get_many(run_id=run_id, dag_ids=dag_id, key="return_value")):
            if (
                xcom.task_id.rpartition(".")[2] == "publish"
                and isinstance(xcom.value, dict)
                and "version_id" in xcom.value
            ):
                return str(xcom.value["version_id"])
    return None


def _find_published_id(home: Home, run_id: str) -> str | None:
    """Search the logs, for a run whose output is in a custom XCom backend or from an earlier release."""
    for name in filter(DATASET_NAME_PATTERN.fullmatch, home.storage.list_names(home.datasets)):
        with suppress(CorruptFile):
            for event in Dataset.from_name(home, name).log.read_state().versions.values():
                if event["run_id"] == run_id:
                    return f"{name}@{event['folder']}"
    return None
