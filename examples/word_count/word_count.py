"""Word count, as a job of your own."""

from pathlib import Path

import mapfold

HERE = Path(__file__).parent


class WordCountParams(mapfold.Params):
    min_count: int = mapfold.option(1, "Leave out rarer words.", ge=1)


JOB = mapfold.sql_job(
    "word_count",
    "How often each word occurs.",
    map_sql=HERE / "map.sql",
    reduce_sql=HERE / "reduce.sql",
    columns={"word": "string", "count": "int64"},
    key=["word"],
    params=WordCountParams,
)
