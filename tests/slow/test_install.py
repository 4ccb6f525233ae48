"""Installation into new virtual environments outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from helpers import write_file
from slow.servers import ROOT

UV = str(Path(sys.executable).with_name("uv"))


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--out-dir", directory, ROOT], check=True)
    return {
        "wheel": next(directory.glob("*.whl")),
        "sdist": next(directory.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


def test_wheel_has_one_top_level_package(distributions):
    top_level_names = {name.partition("/")[0] for name in zipfile.ZipFile(distributions["wheel"]).namelist()}
    assert {name for name in top_level_names if not name.endswith(".dist-info")} == {"mapfold"}


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_read_only_install_runs_jobs(kind, distributions, tmp_path):
    bin_directory = tmp_path / "venv/bin"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, bin_directory.parent], check=True)
    install_arguments = [
        "pip",
        "install",
        "--quiet",
        "--link-mode",
        "copy",
        "--python",
        bin_directory.parent,
        "-c",
        ROOT / "constraints.txt",
    ]
    subprocess.run([UV, *install_arguments, distributions[kind]], check=True)
    subprocess.run(["chmod", "-R", "a-w", bin_directory.parent], check=True)
    installed_files = set(bin_directory.parent.rglob("*"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "AIRFLOW_HOME": str(tmp_path / "theirs")}
    # Drop CAP_DAC_OVERRIDE, with which root ignores file permissions.
    setpriv_prefix = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []

    def run_program(program, *arguments):
        process = subprocess.run(
            [*setpriv_prefix, bin_directory / program, *arguments], env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run_program("mapfold", "run", "bitset", write_file("n.txt", "5 3"))
    run_program("mapfold", "airflow", "dags", "test", "bitset", "--conf", '{"input": "n.txt", "dataset": "by_dag"}')
    assert run_program("mapfold", "export", "bitset") == run_program("mapfold", "export", "by_dag") == "value\n3\n5\n"
    if kind == "wheel":
        run_program("mapfold", "report", "bitset", "--output", "report.html")
        run_program("mapfold", "init", "theirs/dags")
        run_program("airflow", "db", "migrate")
        run_program("airflow", "dags", "test", "bitset", "--conf", '{"input": "n.txt", "dataset": "theirs"}')
        assert run_program("mapfold", "export", "theirs") == "value\n3\n5\n"
    assert set(bin_directory.parent.rglob("*")) == installed_files
    subprocess.run(["chmod", "-R", "u+w", bin_directory.parent], check=True)
    shutil.rmtree(bin_directory.parent)
