"""The only path by which a version is committed, for jobs and for `combine`."""

import time
from collections import Counter
from typing import Any

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.log_state import LogState
from mapfold.catalog.version import Version
from mapfold.engine.checks import check_target, run_user_checks
from mapfold.engine.context import Context
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import load_steps
from mapfold.spec.policy import Checks


def publish_version(
    staged: StagedVersion,
    dataset: Dataset,
    context: Context[Any],
    counters: Counter[str],
    checks: Checks,
    start_event: int,
    keeps_rollback: bool = False,
) -> Version:
    """Summarize `staged`, check it, add its exports, and commit it as the dataset's next version."""
    steps, manifest = load_steps(context.job), staged.manifest
    manifest.stats = steps.summarize(counters, staged, context)
    if encoding := steps.exporter.encoding:
        manifest.tables["result"].decoded_rows = manifest.stats[encoding.row_count_stat]
    run_user_checks(staged, encoding, checks, dataset)
    for output_format in dict.fromkeys(context.params.exports):
        name = f"exports/result{steps.exporter.get_suffix(output_format)}"
        staged.write_file(name, steps.exporter.render(staged, output_format))
        for suffix, content in steps.exporter.render_sidecars(staged, output_format).items():
            staged.write_file(f"exports/result{suffix}", [content])
    manifest.seconds["publish"] = round(time.time() - staged.started_at, 3)

    def check_state(state: LogState) -> None:
        check_target(dataset, state, context.job, manifest.date, context.params.force)

    return dataset.commit(staged, staged.run_name, check_state, start_event=start_event, keeps_rollback=keeps_rollback)
