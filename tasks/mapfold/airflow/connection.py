"""Takes the S3 account from an Airflow connection."""

import os
from collections.abc import Callable
from typing import Any

from airflow.sdk import Connection

from mapfold.common.errors import BadCall
from mapfold.storage.object_store import has_s3_options, set_s3_options

SUPPORTED_EXTRAS = (
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "profile_name"),
    *("endpoint_url", "region_name", "verify", "config_kwargs"),
)


def configure_s3_connection(
    conn_id: str | None = None, get_connection: Callable[[str], Any] = Connection.get, *, keeps_existing: bool = False
) -> None:
    """Access S3 through the connection `conn_id`, by default MAPFOLD_S3_CONNECTION, or else as the environment says."""
    if keeps_existing and has_s3_options():
        return
    if not (conn_id := conn_id or os.environ.get("MAPFOLD_S3_CONNECTION")):
        set_s3_options()
        return
    connection = get_connection(conn_id)
    extra = {name: value for name, value in connection.extra_dejson.items() if value not in (None, "", {})}
    if unsupported_names := sorted(extra.keys() - set(SUPPORTED_EXTRAS)):
        raise BadCall(
            f"The connection {conn_id} sets {', '.join(unsupported_names)}, which mapfold does not support. Use a "
            f"connection with only {', '.join(SUPPORTED_EXTRAS)}; a profile can assume a role."
        )
    set_s3_options(
        key=connection.login or extra.get("aws_access_key_id"),
        secret=connection.password or extra.get("aws_secret_access_key"),
        token=extra.get("aws_session_token"),
        endpoint_url=extra.get("endpoint_url"),
        client_kwargs={name: extra[name] for name in ("region_name", "verify") if name in extra},
        config_kwargs=extra.get("config_kwargs"),
        **({"profile": extra["profile_name"]} if "profile_name" in extra else {}),
    )
