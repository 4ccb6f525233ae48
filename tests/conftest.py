import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("mapfold"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Give each test its own working directory and MAPFOLD_HOME."""
    for name in [name for name in os.environ if name.startswith("MAPFOLD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MAPFOLD_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def store(home):
    """The directory of the datasets. `slow/test_s3.py` replaces it with a URL."""
    home.mkdir(exist_ok=True)
    return home


@pytest.fixture
def cli():
    def run_cli(*arguments, status=0):
        process = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600)
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr + process.stdout
        return process

    return run_cli
