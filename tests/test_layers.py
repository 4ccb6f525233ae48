"""Every import, type-only and deferred ones included, points to a lower layer, and no modules form a cycle."""

import ast
from graphlib import TopologicalSorter

import pytest

from conftest import ROOT

LAYERS = [
    {"__init__", "cli", "airflow", "api", "published"},
    {"report"},
    {"config"},
    {"jobs"},
    {"query"},
    {"engine"},
    {"shuffle"},
    {"inputs"},
    {"formats"},
    {"catalog"},
    {"sql"},
    {"storage"},
    {"spec"},
    {"kernels", "common"},
]
DEPTHS = {package: depth for depth, packages in enumerate(LAYERS) for package in packages}
MODULES = {
    ".".join(path.relative_to(ROOT / "tasks").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tasks/mapfold").rglob("*.py")
}


def list_imports(module):
    imports = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            imports.update(name if name in MODULES else node.module for name in submodules)
    return imports


def get_package(module):
    return [*module.split("."), "__init__"][1]


IMPORTS = {module: list_imports(module) for module in MODULES}


def test_modules_import_only_their_own_or_lower_layers():
    violations = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports & MODULES.keys()
        if DEPTHS[get_package(imported)] < DEPTHS[get_package(module)]
    ]
    assert violations == []
    assert set(map(get_package, MODULES)) == DEPTHS.keys()


def test_import_graph_has_no_cycle():
    graph = {module: imports & MODULES.keys() for module, imports in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_only_the_airflow_package_imports_airflow():
    importers = [module for module, imports in IMPORTS.items() if "airflow" in {name.split(".")[0] for name in imports}]
    assert set(map(get_package, importers)) == {"airflow"}


@pytest.mark.parametrize("job", sorted({module.split(".")[2] for module in MODULES if "mapfold.jobs." in module}))
def test_job_imports_no_other_job(job):
    imports = {name for module in MODULES if module.startswith(f"mapfold.jobs.{job}") for name in IMPORTS[module]}
    assert {name.split(".")[2] for name in imports if name.startswith("mapfold.jobs.")} <= {job}
