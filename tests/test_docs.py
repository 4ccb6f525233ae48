"""Run the examples in the documentation, with a separate MAPFOLD_HOME for each page."""

import ast
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from conftest import COMMAND, ROOT
from helpers import write_file
from mapfold.config.settings import Settings
from mapfold.storage.home import Home

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_and_links(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("samples", "examples"):
        Path(name).symlink_to(ROOT / name)
    monkeypatch.setenv("MAPFOLD_HOME", ".mapfold")
    for command, expected_output in re.findall(
        r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", "".join(extract_code_blocks(page, "console"))
    ):
        assert subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout == expected_output
    exec("".join(extract_code_blocks(page, "python")), {})
    for settings in extract_code_blocks(page, "toml"):
        write_file(".mapfold/mapfold.toml", settings)
        assert Settings(Home.from_environment()).errors == {}
    for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / link).exists(), link


def test_parameter_reference_is_up_to_date():
    assert (
        runpy.run_path(str(ROOT / "docs/write_parameters.py"))["render_page"]() + "\n"
        == (ROOT / "docs/parameters.md").read_text()
    )


def test_type_stub_is_up_to_date():
    expected = runpy.run_path(str(ROOT / "docs/write_stub.py"))["render_stub"]()
    assert ast.dump(ast.parse((ROOT / "tasks/mapfold/typed_run.pyi").read_text())) == ast.dump(ast.parse(expected))
