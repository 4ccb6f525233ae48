"""The entry point: registers the subcommands, and converts exceptions to messages and exit codes."""

import gc
import os
import resource
import sys
from contextlib import suppress

import click

from mapfold.cli import datasets, queries, run, search
from mapfold.common.errors import BadCall, MapfoldError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="mapfold")
def mapfold() -> None:
    """The classic MapReduce jobs as pipelines that publish versioned Parquet datasets.

    \b
      mapfold run file_index books/     run a job
      mapfold show file_index           show the published version

    All data is stored under MAPFOLD_HOME (default: ./.mapfold). DATASET@N selects version N of any DATASET.
    """


for command in (*run.COMMANDS, *queries.COMMANDS, *search.COMMANDS, *datasets.COMMANDS):
    mapfold.add_command(command)


def main() -> None:
    # Imports allocate a million objects and few garbage cycles, so collect less often.
    gc.set_threshold(200_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with suppress(ValueError, OSError):  # an export keeps a file open for each partition
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        mapfold()
    except (MapfoldError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, BadCall) else 1)
    except Exception as error:
        if sys.argv[1] == "run" or not type(error).__module__.startswith(("pyarrow", "_duckdb")):
            raise
        click.echo(f"Error: {error}\nRun `mapfold verify` to check for corrupt files.", err=True)
        sys.exit(1)
    finally:
        gc.freeze()
