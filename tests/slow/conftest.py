"""Real servers, on loopback, for the tests that need them."""

import pytest
import s3fs

from slow.servers import ServerGroup, start_s3


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ServerGroup(tmp_path_factory.mktemp("servers")) as server_group:
        yield server_group


@pytest.fixture(scope="module")
def s3(servers):
    """Start an S3 server with the bucket `mapfold`, and return the environment variables to connect to it."""
    s3fs.S3FileSystem.clear_instance_cache()  # a cached instance has the endpoint of the previous module
    return start_s3(servers)
