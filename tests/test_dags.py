"""End-to-end DAG runs. They share one process, because Airflow takes seconds to start."""

import json
import os
import runpy
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import mapfold
from cases import JOBS, build_case
from conftest import ROOT
from helpers import SMALL_SPLITS, to_rows, write_file
from mapfold.airflow.private_home import build_environment, migrate_database
from mapfold.storage.home import Home

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def airflow(tmp_path_factory):
    directory = tmp_path_factory.mktemp("airflow")
    migrate_database(Home(directory, directory))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in build_environment(Home(directory, directory)).items():
            if name.startswith("AIRFLOW"):
                patch.setenv(name, value)
        yield


def load_dag(name):
    return runpy.run_path(str(ROOT / f"dags/{name if name in JOBS else 'pipelines'}.py"))[
        "dag" if name in JOBS else name
    ]


def list_task_states(dag_run):
    return [(instance.task_id, str(instance.state), instance.try_number) for instance in dag_run.get_task_instances()]


def list_asset_events(dataset):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        return [event.extra for event in session.scalars(select(AssetEvent)) if event.asset.name == dataset]


@pytest.mark.parametrize("job", JOBS)
def test_dag_result_matches_oracle(job):
    case = build_case(job)
    conf = {"input": str(write_file("in.txt", case.text)), **SMALL_SPLITS, **case.params}
    assert load_dag(job).test(run_conf=conf, logical_date=None).state == "success"
    assert to_rows(mapfold.open(job).table()) == case.expected
    assert list_asset_events(job)[-1]["version"] == 1


def test_small_input_runs_one_task_per_stage_and_rerun_skips_the_stages(home):
    write_file(home / "inbox/bitset/n.txt", "1")
    stages = sorted(["ingest", "map", "shuffle", "reduce", "publish"])
    assert sorted(list_task_states(load_dag("bitset").test())) == [(stage, "success", 1) for stage in stages]
    rerun = load_dag("bitset").test()
    assert (rerun.state, [task_id for task_id, state, _ in sorted(list_task_states(rerun)) if state != "skipped"]) == (
        "success",
        ["ingest", "publish"],
    )
    assert os.listdir(home / "work/runs") == []


def test_dataset_override_emits_no_event_for_default_asset():
    initial_event_count = len(list_asset_events("bitset"))
    load_dag("bitset").test(run_conf={"input": str(write_file("n.txt", "1")), "dataset": "other"})
    assert (len(list_asset_events("bitset")), len(list_asset_events("other"))) == (initial_event_count, 1)


@pytest.mark.parametrize(("conf", "task_id"), [({}, "map"), ({"colum": 1}, "ingest")])
def test_bad_input_fails_without_retry(conf, task_id, home):
    dag_run = load_dag("bitset").test(run_conf={"input": str(write_file("n.txt", "x")), **conf})
    assert (dag_run.state, [task_state for task_state in list_task_states(dag_run) if task_state[1] == "failed"]) == (
        "failed",
        [(task_id, "failed", 1)],
    )
    assert not list(home.glob("work/runs/*"))


def test_transient_error_is_retried(monkeypatch):
    from datetime import timedelta

    from mapfold.airflow import stage_tasks, tasks

    errors, original_run_task_batch = [OSError("simulated transient I/O error")], stage_tasks.run_task_batch

    def fail_first_call(*arguments, **options):
        if errors:
            raise errors.pop()
        original_run_task_batch(*arguments, **options)

    monkeypatch.setattr(stage_tasks, "run_task_batch", fail_first_call)
    monkeypatch.setitem(tasks.TASK_DEFAULTS, "retry_delay", timedelta(0))
    assert ("map", "success", 2) in list_task_states(
        load_dag("bitset").test(run_conf={"input": str(write_file("n.txt", "1"))})
    )


def test_settings_add_dags_and_invalid_pipeline_fails_only_its_dag(home):
    write_file(
        home / "mapfold.toml",
        f"""
        [pipelines.counts]
        job = "{ROOT}/examples/word_count/word_count.py"
        schedule = "dataset:file_index"
        input = "inbox/counts"
        params = {{min_count = 2}}
        [pipelines.bitset]
        schedule = "often"
        """,
    )
    write_file(home / "inbox/counts/a.txt", "a b a")
    assert load_dag("counts").params["min_count"] == 2
    assert load_dag("counts").test().state == "success"
    assert to_rows(mapfold.open("counts").table()) == [("a", 2)]
    assert "pipelines.bitset.schedule" in load_dag("bitset").description
    assert load_dag("bitset").test(run_conf={"input": str(write_file("n.txt", "1"))}).state == "failed"


@pytest.mark.parametrize(
    "path",
    [
        "secret.txt",
        "home/inbox/../../secret.txt",
        "home/inbox/link",
        "home/inbox",
        "home/inbox/*",
        "nowhere",
        "home/airflow/x",
    ],
)
def test_triggered_run_reads_only_under_input_roots(path, home, monkeypatch):
    from mapfold.airflow import task_environment
    from mapfold.config.settings import Settings
    from mapfold.inputs.listing import list_files

    monkeypatch.setenv("MAPFOLD_INPUT_ROOTS", str(home))
    monkeypatch.setattr(task_environment, "is_dags_test", lambda: False)
    write_file(home / "airflow/x", "1")
    allowed_file = write_file(home / "inbox/a.txt", "1")
    (home / "inbox/link").symlink_to(write_file("secret.txt", "1"))
    path_policy = task_environment.build_path_policy(Settings(Home.from_environment()))
    assert list_files({"input": [str(allowed_file)]}, path_policy).files
    with pytest.raises(mapfold.BadInput, match="outside the directories"):
        list_files({"input": [path]}, path_policy)


def test_dag_parsing_imports_no_engine_dependency():
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); print({'duckdb', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, ROOT / "dags/bitset.py"], text=True).endswith(
        "set()\n"
    )


def test_airflow_command_needs_no_setup_and_prints_no_traceback(cli, home):
    write_file(home / "mapfold.toml", '[pipelines."文档"]\njob = "document_index"')
    conf = json.dumps({"input": write_file("d.txt", "no tab").name})
    process = cli("airflow", "dags", "test", "文档", "--conf", conf, status=1)
    assert "d.txt:1: no tab" in process.stdout + process.stderr


def test_dated_dag_reads_and_publishes_its_logical_date(home):
    write_file(home / "mapfold.toml", '[pipelines.daily]\njob = "bitset"\ninput = "{{ ds_nodash }}.txt"')
    write_file(home / "20100305.txt", "1")
    assert load_dag("daily").test(logical_date=datetime(2010, 3, 5, tzinfo=UTC)).state == "success"
    assert (to_rows(mapfold.open("daily@2010-03-05").table()), list_asset_events("daily")[-1]["date"]) == (
        [(1,)],
        "2010-03-05",
    )
    conf = {"input": str(write_file("{{ 6 * 7 }}.txt", "2")), "date": "2010-03-06..2010-03-07"}
    assert load_dag("daily").test(run_conf=conf).state == "success"
    assert sorted(event["date"] for event in list_asset_events("daily")) == ["2010-03-05", "2010-03-06", "2010-03-07"]
    assert (load_dag("daily").allowed_run_types, "backfill" in load_dag("bitset").allowed_run_types) == (None, False)


def test_non_ascii_dataset_is_published_with_pipeline_tags_and_owner(home):
    write_file(
        home / "mapfold.toml",
        '[pipelines.sets]\nparams = {dataset = "集合"}\njob = "bitset"\ninput = "n.txt"\n'
        'tags = ["a"]\nowner = "data"\nretries = 0',
    )
    write_file(home / "n.txt", "1")
    dag = load_dag("sets")
    assert (dag.tags, dag.owner, dag.get_task("ingest").retries, dag.test().state) == (
        {"a", "mapfold"},
        "data",
        0,
        "success",
    )


def test_emptied_form_field_clears_its_preset(home):
    write_file(home / "mapfold.toml", '[pipelines.file_index]\ninput = "a.txt"\nparams = { stem = "english" }')
    write_file(home / "a.txt", "teas")
    dag = load_dag("file_index")
    dag.test(run_conf=dag.params.dump() | {"stem": None, "exclude": "*.pdf\n*.png"})
    published = mapfold.open("file_index")
    assert (published.table()["word"].to_pylist(), published.manifest["params"]["exclude"]) == (
        ["teas"],
        ["*.pdf", "*.png"],
    )


USER_DAG = """
from airflow.sdk import DAG, task
import mapfold

with DAG("etl", schedule=None, default_args={"retries": 5}, params={"name": "second"}) as dag:
    @task
    def extract():
        return "n.txt"

    @task
    def load(first, second):
        print(first["changed"], second["dataset"], file=open("loads.txt", "a"), flush=True)

    def record_failure(context):
        print(context["exception"], file=open("failure.txt", "w"), flush=True)

    path = extract()
    options = {"on_failure_callback": record_failure}
    first = mapfold.airflow.build_task_group("bitset", input=path, dataset="first", default_args=options)
    second = mapfold.airflow.build_task_group("bitset", input=path, dataset="{{ params.name }}")
    load(first.output, second.output)
"""


def test_task_groups_take_xcom_values_and_always_run_downstream_tasks():
    from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db

    path = write_file("etl.py", USER_DAG)
    script = "import runpy, sys; dag = runpy.run_path(sys.argv[1])['dag']\n"
    script += "print(dag.get_task('first.ingest').retries, {'duckdb', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).endswith("5 set()\n")
    load_dag("bitset").test()  # registers the bundle
    sync_bag_to_db(bag := DagBag(path), "dags-folder", None)
    dag = bag.dags["etl"]
    for content, expected_state in (("1", "success"), ("1", "success"), ("x", "failed")):
        write_file("n.txt", content)
        assert dag.test().state == expected_state
    assert (Path("loads.txt").read_text(), len(list_asset_events("first"))) == ("True second\nFalse second\n", 1)
    assert Path("failure.txt").read_text().startswith("n.txt:1: not an integer")


def test_connection_with_unsupported_field_is_refused():
    from airflow.sdk import Connection

    from mapfold.airflow.connection import configure_s3_connection

    with pytest.raises(mapfold.BadCall, match="sets role_arn"):
        configure_s3_connection(
            "lake", lambda name: Connection(conn_id=name, conn_type="aws", extra='{"role_arn": "x", "verify": false}')
        )
