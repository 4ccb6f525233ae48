"""Set operations on bitmaps, published as a new version."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.manifest import Combination, InputEntry, Manifest
from mapfold.catalog.rows import get_schema
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.common.resources import ResourceBudget
from mapfold.engine.checks import check_target
from mapfold.engine.context import Context
from mapfold.engine.garbage import collect_garbage
from mapfold.engine.publisher import publish_version
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import load_steps
from mapfold.engine.workspace import open_protected_versions, open_run_directory
from mapfold.inputs.rejects import REJECTS_TABLE
from mapfold.query.sets import get_membership
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_PREFIX
from mapfold.spec.policy import Policy
from mapfold.sql.database import open_database
from mapfold.storage.home import Home

OPERATIONS = ("and", "or", "xor", "andnot")
WORDS_PER_BLOCK = 4


def combine_versions(
    operation: str,
    references: Sequence[str],
    get_job: Callable[[str], Job],
    home: Home,
    dataset: Dataset,
    policy: Policy,
    force: bool,
) -> Version:
    if operation not in OPERATIONS:
        raise BadCall(f"`operation` must be one of {', '.join(OPERATIONS)}; got {operation!r}.")
    budget = ResourceBudget.resolve()
    with (
        open_run_directory(home) as run_directory,
        open_database(budget.database_memory, budget.workers, run_directory) as database,
    ):
        first, *others = versions = _open_operands(references, home, run_directory)
        job = get_job(first.manifest.job)
        for version in versions:
            if version.manifest.job != job.name:
                raise BadCall(
                    f"The jobs differ: {first.label} is a {job.name}, and {version.label} a {version.manifest.job}."
                )
            get_membership(job).check_combination(operation, first, version)
        start_event = dataset.log_start(lambda state: check_target(dataset, state, job, None, force)).event_count
        inputs = [InputEntry(name=DATASET_PREFIX + version.label, path=str(version.directory)) for version in versions]
        overrides = {"dataset": dataset.name, "input": [entry.name for entry in inputs], "exports": [], "force": force}
        context = Context(job, job.params.parse(first.manifest.params | overrides), first.manifest.side_data)
        database.register_files("first_set", first.list_files())
        if others:
            database.register_files("other_sets", [file for version in others for file in version.list_files()])
        else:
            database.register_table("other_sets", get_schema(first).empty_table())
        database.register_table("options", pa.table({"operation": [operation], "set_count": [len(versions)]}))
        manifest = Manifest(
            dataset=dataset.name,
            job=job.name,
            run=f"combine__{run_directory.name}",
            fingerprint=run_directory.name,
            params=context.params.model_dump(mode="json"),
            side_data=first.manifest.side_data,
            combined=Combination(operation=operation, sources=[version.label for version in versions]),
            inputs=inputs,
        )
        staged = StagedVersion(run_directory, manifest)
        rows = database.stream(SQL_DIRECTORY / "shared" / "combine_bits.sql")
        batches = _align_to_blocks(batch.rename_columns(["word", "bits"]) for batch in rows)
        staged.write_table("result", load_steps(job).get_tables(context)["result"], batches)
        staged.write_table("rejects", REJECTS_TABLE, [])
        combined = publish_version(staged, dataset, context, Counter(), policy.checks, start_event)
    collect_garbage(home, dataset, policy)
    return combined


def _open_operands(references: Sequence[str], home: Home, run_directory: Path) -> list[Version]:
    selections = [open_protected_versions(home, reference, run_directory) for reference in references]
    if not selections or not selections[0].versions or (len(selections) == 1 and not selections[0].is_range):
        raise BadCall(f"Two or more sets are required, or a range that has a date; got {', '.join(references)}.")
    return [version for selection in selections for version in selection.versions]


def _align_to_blocks(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """End each batch at a block boundary, because a Bloom filter's error rate is computed per row group."""
    buffer = next(batches)
    for batch in batches:
        buffer = pa.concat_tables([buffer, batch])
        words = buffer["word"].to_numpy()
        if boundary := int(words.searchsorted(words[-1] // WORDS_PER_BLOCK * WORDS_PER_BLOCK)):
            yield buffer[:boundary]
        buffer = buffer[boundary:]
    if len(buffer):
        yield buffer
