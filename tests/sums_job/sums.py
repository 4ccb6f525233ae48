"""A job defined by `sql_job`, for the behaviour suite."""

from pathlib import Path

import mapfold

JOB = mapfold.sql_job(
    "sums",
    "The sum of the amounts of each name.",
    map_sql=Path(__file__).with_name("map.sql"),
    reduce_sql=Path(__file__).with_name("reduce.sql"),
    columns={"name": "string", "total": "int64"},
    key=["name"],
)
