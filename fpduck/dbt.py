"""A dbt-duckdb plugin that gives models and hooks the fp_ calls: `plugins: [{module: fpduck.dbt}]`."""

from duckdb import DuckDBPyConnection

from fpduck.core.errors import missing_extra
from fpduck.engine import register

try:
    from dbt.adapters.duckdb.plugins import BasePlugin
except ImportError as error:
    raise missing_extra("fpduck.dbt", "dbt") from error


class Plugin(BasePlugin):
    def configure_connection(self, conn: DuckDBPyConnection) -> None:
        register(conn)

    def configure_cursor(self, cursor: DuckDBPyConnection) -> None:
        """dbt runs each model on a cursor of its own, which does not inherit the calls."""
        register(cursor)
