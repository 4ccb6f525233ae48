"""An auth manager under which the user `reader` may read only the DAG `bitset`."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class RestrictedAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **options):
        is_permitted = user.get_name() != "reader" or (details is not None and details.id == "bitset")
        return is_permitted and super().is_authorized_dag(user=user, details=details, **options)
