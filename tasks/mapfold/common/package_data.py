"""The locations of the DAG and SQL files that ship with mapfold."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]

# A wheel has them inside the package, and a checkout at its root.
_WHEEL_DATA_DIRECTORY = PACKAGE_DIRECTORY / "bundled"
_DATA_DIRECTORY = _WHEEL_DATA_DIRECTORY if _WHEEL_DATA_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parents[1]

DAGS_DIRECTORY = _DATA_DIRECTORY / "dags"
SQL_DIRECTORY = _DATA_DIRECTORY / "include" / "sql"
