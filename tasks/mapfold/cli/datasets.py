"""Commands that list and manage datasets."""

import click

import mapfold
from mapfold.catalog.reference import open_version
from mapfold.cli.rows import format_option, print_rows
from mapfold.common.errors import BadCall, MapfoldError
from mapfold.config.settings import Settings
from mapfold.storage.home import Home


@click.command()
@format_option
def jobs(output_format: str | None) -> None:
    """List the jobs and pipelines, and any errors in mapfold.toml."""
    import pyarrow as pa

    settings = Settings(Home.from_environment())
    pipelines = (pipeline for name, pipeline in settings.pipelines.items() if name not in settings.errors)
    rows = [
        {"job": pipeline.name, "schedule": pipeline.schedule, "summary": pipeline.job.summary} for pipeline in pipelines
    ]
    print_rows([pa.Table.from_pylist(rows)], output_format)
    if settings.errors:
        raise BadCall("\n".join(settings.errors.values()))


@click.command()
@format_option
def datasets(output_format: str | None) -> None:
    """List the datasets, each with its current version."""
    print_rows([mapfold.datasets()], output_format)


@click.command()
@click.argument("dataset")
@format_option
def versions(dataset: str, output_format: str | None) -> None:
    """List a dataset's versions."""
    print_rows([mapfold.versions(dataset)], output_format)


@click.command()
@click.argument("dataset")
def path(dataset: str) -> None:
    """Print a version's directory."""
    click.echo(open_version(Home.from_environment(), dataset).directory)


@click.command()
@click.argument("dataset")
@click.option("--table", default="result", show_default=True)
def files(dataset: str, table: str) -> None:
    """Print the path or the URL of each of a table's Parquet files."""
    for file in open_version(Home.from_environment(), dataset).list_files(table):
        click.echo(file.path)


@click.command()
@click.argument("operation", type=click.Choice(["and", "or", "xor", "andnot"]))
@click.argument("sets", nargs=-1, required=True)
@click.option("--dataset", required=True, help="The name of the output dataset.")
@click.option("--force", is_flag=True, help="Publish even if the dataset belongs to another job.")
def combine(operation: str, sets: tuple[str, ...], dataset: str, force: bool) -> None:
    """Combine bitsets, or Bloom filters with equal parameters, and publish the result.

    Each of SETS is a version or a range of dates. andnot keeps what only the first has.
    """
    click.echo(f"Published {mapfold.combine(operation, *sets, dataset=dataset, force=force)}", err=True)


@click.command()
@click.argument("version", metavar="DATASET@N")
def rollback(version: str) -> None:
    """Make a version current. A rerun with unchanged input does not revert this."""
    click.echo(f"{mapfold.rollback(version).label} is current.", err=True)


@click.command()
@click.argument("dataset")
@click.option("--keep", type=int, help="The number of most recent versions to keep, for each date.")
@click.option("--keep-days", type=float, help="The maximum age, in days, of the versions to keep.")
@click.option("--max-dates", type=int, help="The number of latest dates to keep.")
def prune(dataset: str, keep: int | None, keep_days: float | None, max_dates: int | None) -> None:
    """Delete old versions, except the current one."""
    deleted_versions = mapfold.prune(dataset, keep, keep_days, max_dates)
    click.echo(
        f"Deleted: {', '.join(map(str, deleted_versions))}." if deleted_versions else "No version has expired.",
        err=True,
    )


@click.command()
@click.argument("dataset")
def verify(dataset: str) -> None:
    """Verify the checksums of one version, or of all versions."""
    if errors := mapfold.verify(dataset):
        remedy = "Restore these files, roll back to an intact version, or run the job again with --force."
        raise MapfoldError("\n".join([f"{dataset} is corrupt.", *errors, remedy]))
    click.echo(f"{dataset} is intact.", err=True)


COMMANDS = [jobs, datasets, versions, path, files, combine, rollback, prune, verify]
