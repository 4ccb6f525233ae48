"""The report and the Datasets page in a browser, served by Airflow from a home on S3 through a connection."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from cases import JOBS, build_case
from conftest import ROOT
from helpers import run_job, write_file
from mapfold.airflow.private_home import AIRFLOW_COMMAND, build_environment, migrate_database
from mapfold.storage.home import Home
from slow.servers import HOST, AirflowClient, find_free_port

STORE = "s3://mapfold/reports"


@pytest.fixture(scope="module")
def server(servers, s3):
    home, port = Home(servers.directory / "home", servers.directory / "home"), find_free_port()
    migrate_database(home)
    passwords_file = write_file(home.airflow / "passwords.json", json.dumps({"admin": "test", "reader": "test"}))
    secret, extra = (servers.secrets_directory / "s3_key").read_text(), {"endpoint_url": s3["AWS_ENDPOINT_URL"]}
    environment = build_environment(home) | {
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__AUTH_MANAGER": "slow.auth_manager.RestrictedAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer",
        "AIRFLOW_CONN_LAKE": json.dumps({"conn_type": "aws", "login": "mapfold", "password": secret, "extra": extra}),
        "AWS_EC2_METADATA_DISABLED": "true",
        "MAPFOLD_S3_CONNECTION": "lake",
        "MAPFOLD_STORE": STORE,
        "PYTHONPATH": str(ROOT / "tests"),
    }
    servers.start("api", [*AIRFLOW_COMMAND, "api-server"], env=environment)
    subprocess.run([*AIRFLOW_COMMAND, "dags", "reserialize"], env=environment, check=True)
    return SimpleNamespace(address=f"http://{HOST}:{port}", api=AirflowClient(port, passwords_file))


@pytest.fixture(autouse=True)
def store(s3, home, monkeypatch):
    for name, value in (s3 | {"MAPFOLD_STORE": STORE}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_report(browser, server):
    def open_page(published, *query, **page_options):
        page = browser.new_page(
            extra_http_headers={"Authorization": server.api.client.headers["Authorization"]}, **page_options
        )
        expect.set_options(timeout=60_000)
        page.goto(f"{server.address}/mapfold/version?{urlencode({'id': published.version_id})}", timeout=120_000)
        for index, value in enumerate(query):
            page.get_by_role("searchbox").nth(index).fill(value)
        if query:
            with page.expect_navigation():
                page.get_by_role("button").click()
        return page

    return open_page


@pytest.mark.parametrize("job", JOBS)
def test_report_fits_wide_and_narrow_pages_in_both_themes(job, open_report):
    for case in (build_case(job, 1), build_case(job)):
        published = run_job(job, case.text, **case.params)
    page = open_report(published)
    for scheme, background in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(15, 23, 42)")):
        for width in (1200, 390):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 2000})
            expect(page.locator("body")).to_have_css("background-color", background)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            page.screenshot(path=f"{job}-{scheme}-{width}.png")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_long_list_is_marked_and_can_be_expanded(open_report):
    friends = " ".join(f"friend{number}" for number in range(293))
    page = open_report(run_job("common_friends", f"0 {friends}\n1 {friends}\n", dataset="pairs"), "0", "1")
    page.locator("#matches summary").get_by_text("293 items").click()
    assert page.locator("#matches details").inner_text().count("friend") == 293


def test_matches_and_rejects_have_totals_and_pages(open_report):
    text = "".join(f"d{number}\ttea\n" for number in range(134)) + "no tab\n" * 31
    page = open_report(run_job("document_index", text, dataset="teas", max_rejects=31), "tea")
    expect(page.get_by_text("Rows 1 to 50 of 134.")).to_be_visible()
    for _ in range(2):
        page.get_by_role("link", name="Next").click()
    expect(page.locator("#matches tr")).to_have_count(1 + 34)
    page.get_by_text("The first 20 of 31 rows.").get_by_role("link").click()
    expect(page.locator("#rows tr")).to_have_count(1 + 31)


@pytest.mark.parametrize("job", ["positional_index", "file_index", "document_index"])
def test_snippets_mark_hits_or_explain_their_absence(job, open_report):
    version = run_job(job, "d1\tSteam <b>Tea</b>, 喝茶了 and teapots.\n", dataset=f"marked_{job}")
    page = open_report(version, "tea 茶")
    expect(page.locator("#matches mark")).to_have_text(["Tea", "茶"])
    expect(page.locator("#matches")).to_contain_text("<b>Tea</b>")
    Path(version.manifest["inputs"][0]["path"]).unlink()
    page = open_report(version, "tea")
    expect(page.locator(".note")).to_contain_text("has changed or is missing")
    expect(page.locator("#matches tr")).to_have_count(2)


def test_lookup_takes_a_key_as_typed_and_counts_only_shows_the_hotels(open_report):
    text = "type,id,lat,lon\nhotel,L'Angel Blanc,10,20\nlandmark,m,10.01,20\n"
    page = open_report(run_job("nearby_landmarks", text, "p.csv", dataset="near", radius_m=5000), "L'Angel Blanc")
    expect(page.locator("#matches td")).to_have_text(["L'Angel Blanc", "m", "1,112.0"])
    page = open_report(run_job("nearby_landmarks", text, "p.csv", dataset="near", radius_m=5000, counts_only=True))
    expect(page.locator("#preview td")).to_have_text(["L'Angel Blanc", "1"])
    expect(page.get_by_text("within 5,000 m")).to_be_visible()


def test_only_credentials_are_masked(open_report):
    urls = ["http://a.example/?sortkey=date", "http://a.example/?password=x&b=1", "https://TOKEN@a.example/"]
    page = open_report(run_job("urls_by_domain", "\n".join(urls), dataset="secrets"))
    expect(page.locator("#preview td:last-child")).to_have_text(
        [urls[0], "http://a.example/?password=***&b=1", "https://***@a.example/"]
    )
    expect(page.get_by_text("Credentials are shown as")).to_be_visible()


def test_comparison_counts_changed_rows_and_names_changed_inputs(open_report):
    page = open_report([run_job("neighbor_average", text, dataset="grids") for text in ("1 2\n3 4", "5 6\n7 9")][-1])
    page.locator("#changes").scroll_into_view_if_needed()
    expect(page.frame_locator("#changes").locator("p")).to_have_text("Rows: 0 added, 0 removed, 4 changed.")
    expect(page.locator("#changed-inputs td")).to_have_text(["in.txt", "changed"])
    page.get_by_role("link", name="grids@1").click()
    expect(page.locator("h1")).to_have_text("grids@1")


def test_failed_download_shows_the_reason(open_report):
    page = open_report(run_job("bitset", f"{2**64 - 900} {2**64 - 1}", dataset="huge"))
    page.screenshot(path="close-ids.png")
    page.get_by_role("link", name="java").click()
    expect(page.locator(".note")).to_contain_text("exceeds a Java BitSet's limit")


def test_user_sees_only_the_datasets_of_permitted_dags(server):
    permitted, hidden = run_job("bitset", "77"), run_job("bitset", "1", dataset="hidden")
    client = httpx.Client(base_url=server.address, trust_env=False, timeout=60)
    assert client.get("/mapfold/datasets").status_code == 401
    token = client.post("/auth/token", json={"username": "reader", "password": "test"}).json()["access_token"]
    client.headers["Authorization"] = f"Bearer {token}"
    listing = client.get("/mapfold/datasets").text
    assert (
        "bitset@" in listing,
        "hidden" in listing,
        "hidden@1" in server.api.client.get("/mapfold/datasets").text,
    ) == (True, False, True)
    for route in ("version", "rows", "chart", "changes", "download"):
        query = {"table": "result", "name": "result-0", "format": "csv"}
        responses = (
            client.get(f"/mapfold/{route}", params=query | {"id": version.version_id})
            for version in (permitted, hidden)
        )
        assert [response.status_code for response in responses] == [200, 404]
    assert client.get("/mapfold/file_index/report?run=x").status_code == 404
