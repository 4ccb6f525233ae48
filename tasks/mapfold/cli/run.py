"""Commands that run jobs, with or without Airflow."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from mapfold.api import run_pipeline
from mapfold.cli.options import build_options
from mapfold.cli.progress import show_progress
from mapfold.config.pipeline import Pipeline
from mapfold.config.settings import Settings
from mapfold.storage.home import Home


class JobCommands(click.Group):
    """A subcommand for each pipeline, built lazily."""

    def list_commands(self, context: click.Context) -> list[str]:
        settings = Settings(Home.from_environment())
        return [name for name in settings.pipelines if name not in settings.errors]

    def get_command(self, context: click.Context, name: str) -> click.Command:
        return _build_command(name, Settings(Home.from_environment()).get_pipeline(name))


def _build_command(name: str, pipeline: Pipeline) -> click.Command:
    def run_job(inputs: tuple[str, ...], prints_json: bool = False, **options: Any) -> None:
        raw_params = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
        with show_progress() as tracker:
            for outcome in run_pipeline(name, raw_params | {"input": [*inputs, *options["input"]]}, tracker):
                click.echo(outcome.describe(), file=sys.stderr)
                if prints_json:
                    click.echo(json.dumps(outcome.to_json()))

    job = pipeline.job
    run_options = [
        click.Option(["--date"], metavar="DATE[..DATE]", help="The date to publish under, or a range to run in turn."),
        click.Option(
            ["--json", "prints_json"], is_flag=True, help="Print the version, and whether it is new, as JSON."
        ),
    ]
    run_options = [option for option in run_options if option.opts[0].removeprefix("--") not in job.params.model_fields]
    return click.Command(
        name,
        callback=run_job,
        params=[click.Argument(["inputs"], nargs=-1, metavar="[INPUT]..."), *build_options(job.params), *run_options],
        help=f"{job.summary}\n\n{job.details}".replace("`", ""),
        short_help=job.summary,
    )


@click.group(cls=JobCommands, subcommand_metavar="JOB [INPUT]... [OPTIONS]")
def run() -> None:
    """Run a job in this process, without Airflow.

    JOB may also be a pipeline of mapfold.toml, or the .py file of a custom job. `mapfold run JOB --help` lists
    its options.
    """


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def airflow(arguments: tuple[str, ...]) -> None:
    """Run an Airflow command in a private AIRFLOW_HOME that contains mapfold's DAGs."""
    from mapfold.airflow.private_home import run_airflow

    run_airflow(Home.from_environment(), arguments)


@click.command()
@click.option("--port", default=8080, show_default=True, type=click.IntRange(1, 65535))
def ui(port: int) -> None:
    """Start Airflow's UI and scheduler on this machine, until Ctrl-C."""
    from mapfold.airflow.ui import serve_ui

    serve_ui(Home.from_environment(), port)


@click.command()
@click.argument("dags_directory", metavar="DAGS_FOLDER", type=click.Path(file_okay=False, path_type=Path))
def init(dags_directory: Path) -> None:
    """Add the DAGs to an existing Airflow deployment."""
    from mapfold.airflow.install import install_dags

    home = Home.from_environment()
    click.echo(f"Wrote {install_dags(dags_directory, home)}. Its DAGs store their data in {home.root}.", err=True)


COMMANDS = [run, airflow, ui, init]
