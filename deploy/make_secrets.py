"""Write a cluster's passwords and keys, keeping any existing file.

Usage: make_secrets.py DIRECTORY POSTGRES_HOST:PORT REDIS_HOST:PORT
"""

import base64
import json
import os
import secrets
import sys
from pathlib import Path


def make_secrets(directory: Path, postgres_address: str, redis_address: str) -> None:
    def ensure_file(name: str, content: str) -> str:
        path = directory / name
        if not path.exists():
            temporary_path = path.with_name(f".{name}")
            with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(content)
            temporary_path.replace(path)
        return path.read_text()

    def ensure_token(name: str) -> str:
        return ensure_file(name, secrets.token_hex(32))

    ensure_token("api_key")
    ensure_token("jwt_secret")
    ensure_file("fernet_key", base64.urlsafe_b64encode(secrets.token_bytes(32)).decode())
    ensure_file("passwords.json", json.dumps({"admin": secrets.token_urlsafe(18)}))
    ensure_file(
        "database_url", f"postgresql+psycopg://airflow:{ensure_token('postgres_password')}@{postgres_address}/airflow"
    )
    ensure_file("broker_url", f"redis://:{ensure_token('redis_password')}@{redis_address}/0")
    ensure_file("redis.conf", f'requirepass {ensure_token("redis_password")}\nsave ""\n')
    ensure_file(
        "aws_credentials", f"[default]\naws_access_key_id = mapfold\naws_secret_access_key = {ensure_token('s3_key')}\n"
    )
    credentials = [{"accessKey": "mapfold", "secretKey": ensure_token("s3_key")}]
    ensure_file(
        "s3.json", json.dumps({"identities": [{"name": "mapfold", "credentials": credentials, "actions": ["Admin"]}]})
    )


if __name__ == "__main__":
    make_secrets(Path(sys.argv[1]), *sys.argv[2:])
