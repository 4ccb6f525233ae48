"""The built-in jobs, and the loading of a user's own."""

import runpy
from pathlib import Path

from mapfold.common.errors import BadCall
from mapfold.jobs import bitset, bloom, friends, indexes, landmarks, matrix, sql_job, urls
from mapfold.spec.job import Job
from mapfold.spec.params import Params

JOBS = {
    job.name: job
    for job in (
        indexes.POSITIONAL_INDEX,
        indexes.FILE_INDEX,
        indexes.DOCUMENT_INDEX,
        urls.JOB,
        bitset.JOB,
        bloom.JOB,
        friends.JOB,
        matrix.JOB,
        landmarks.JOB,
    )
}


def get_job(name: str) -> Job:
    """Return a built-in job, or else a placeholder that can read the versions of a user's job but cannot run."""
    return JOBS.get(name) or Job(name, summary="", details="", params=Params, package=sql_job.__name__)


def load_job_file(path: Path) -> Job:
    """Return the `JOB` that a user's Python file defines."""
    try:
        job = runpy.run_path(str(path.absolute())).get("JOB")
    except Exception as error:  # user code may raise anything
        raise BadCall(f"job: {path} failed to load: {error!r}") from None
    if not isinstance(job, Job):
        raise BadCall(f"job: {path} must define `JOB`, as in `JOB = mapfold.sql_job(...)`.")
    return job
