"""`mapfold ui`, with the real scheduler and a real browser."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import mapfold
from helpers import write_file
from slow.servers import HOST, AirflowClient, find_free_port, wait_until

SETTINGS = """
[pipelines.seen]
job = "bloom_filter"
schedule = "dataset:urls_by_domain"
input = "dataset:urls_by_domain"

[pipelines.stemmed]
job = "positional_index"
schedule = "manual"
params = { stem = "english" }
"""


@pytest.fixture(scope="module")
def ui(servers):
    project_directory, port = servers.directory / "project", find_free_port()
    home = project_directory / ".mapfold"
    write_file(home / "mapfold.toml", SETTINGS)
    write_file(home / "inbox/urls_by_domain/u.txt", "http://a.example/1")
    write_file(project_directory / "books/a.txt", "green tea\nblack tea\nrice <b>bold</b>\n")
    write_file(project_directory / "books/b.txt", "teas")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAPFOLD")}
    command = [Path(sys.executable).with_name("mapfold"), "ui", "--port", port]
    process = servers.start("ui", command, cwd=project_directory, env=environment, stdout=subprocess.PIPE, text=True)
    login_details = dict(process.stdout.readline().split() for _ in range(3))
    return SimpleNamespace(
        process=process, home=home, api=AirflowClient(port, home / "airflow/passwords.json"), **login_details
    )


def test_scheduler_processes_inbox_and_triggers_downstream_dag(ui, monkeypatch):
    monkeypatch.setenv("MAPFOLD_HOME", str(ui.home))
    wait_until(lambda: (ui.home / "datasets/seen/latest").exists(), "the downstream dataset", timeout=600)
    assert mapfold.open("urls_by_domain").manifest["run"].startswith("urls_by_domain/scheduled__")
    assert mapfold.open("seen").contains("http://a.example/1")["present"].to_pylist() == [True]
    assert ui.api.get("dags/bitset/dagRuns")["dag_runs"] == []


@pytest.fixture
def page(ui):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto(f"{ui.Address}/mapfold/datasets")  # leads to the login page
        page.locator("input[name=username]").fill(ui.User)
        page.locator("input[name=password]").fill(ui.Password)
        page.locator("button[type=submit]").click()
        page.wait_for_url(lambda url: "/auth/" not in url)
        yield page


def trigger_from_form(ui, page, dag_id, **fields):
    """Return the run's API path once it has finished."""
    page.goto(f"{ui.Address}/dags/{dag_id}")
    page.get_by_test_id("trigger-dag-button").click()
    for name, value in fields.items():
        field = page.locator(f"#element_{name}")
        field.fill(value)
        field.blur()
    page.screenshot(path="form.png")
    page.get_by_test_id("trigger-dag-submit").click()
    page.wait_for_url("**/runs/manual*")
    run_path = page.url.removeprefix(ui.Address + "/").replace("/runs/", "/dagRuns/").rstrip("/")
    ui.api.wait_for_final_state(run_path)
    page.reload()
    return run_path


def test_form_takes_several_values_and_clears_a_preset_and_report_searches(ui, page):
    run_path = trigger_from_form(ui, page, "stemmed", input="books/a.txt\nbooks/b.txt", stem="")
    assert "stemmed@1: 9 rows" in ui.api.get(run_path)["note"]
    page.get_by_role("link", name="Report").last.click()
    report = page.frame_locator("iframe")
    report.get_by_role("searchbox").fill('"green tea" OR bold OR teas')
    report.get_by_role("button", name="Search").click()
    expect(report.locator("#matches td:last-child")).to_have_text(["green tea", "rice <b>bold</b>", "teas"])
    with page.expect_download() as download:
        report.get_by_role("link", name="csv").first.click()
    assert "teas,b.txt,1,0" in download.value.path().read_text()

    trigger_from_form(ui, page, "stemmed", input="books", stem="")
    page.get_by_role("link", name="Report").last.click()
    expect(report.locator(".note")).to_have_text("This run published nothing. It found stemmed@1 current.")
    page.get_by_role("link", name="Datasets").click()
    expect(report.get_by_role("link", name="stemmed@1")).to_be_visible()


def test_failed_run_shows_its_cause_and_clearing_runs_the_corrected_file(ui, page):
    write_file(ui.home.parent / "ids.txt", "1\nx\n")
    run_path = trigger_from_form(ui, page, "bitset", input="ids.txt")
    expect(page.get_by_text("ids.txt:2").first).to_be_visible()
    page.screenshot(path="failed.png")
    page.goto(f"{page.url.rstrip('/')}/tasks/map/mapped/0")
    expect(page.get_by_text("max_rejects").first).to_be_visible()
    page.screenshot(path="task.png")
    write_file(ui.home.parent / "ids.txt", "1\n2\n")
    page.get_by_role("button", name="Press shift+c to clear").click()
    page.get_by_role("button", name="Confirm").click()
    wait_until(lambda: ui.api.get(run_path)["state"] == "success", "the cleared run")
    assert "bitset@1: 2 rows" in ui.api.get(run_path)["note"]


def test_triggered_run_cannot_read_airflow_home(ui):
    run_path = ui.api.trigger_dag("file_index", input="books/../.mapfold/airflow/passwords.json")
    assert ui.api.wait_for_final_state(run_path) == "failed"
    assert "outside the directories" in str(ui.api.get(f"{run_path}/taskInstances/ingest/logs/1"))


def test_processes_listen_on_loopback_and_exit_on_sigint(ui):
    children = psutil.Process(ui.process.pid).children(recursive=True)
    running_children = [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    assert {
        connection.laddr.ip
        for child in running_children
        for connection in child.net_connections()
        if connection.status == "LISTEN"
    } == {HOST}
    assert (ui.home / "airflow/passwords.json").stat().st_mode & 0o777 == 0o600
    ui.process.send_signal(signal.SIGINT)
    assert ui.process.wait(120) == 0
    wait_until(
        lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children),
        "child processes to exit",
        20,
    )
