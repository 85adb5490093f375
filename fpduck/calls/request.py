"""What a call is: a function from a `Request` to a `Plan`, or to plain SQL.

The function runs when the statement is bound, perhaps several times, and sees names and types only.
The plan's `run` is called once per execution, with the source's data.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection

from fpduck.calls import CALLS
from fpduck.core.arrays import Column
from fpduck.core.errors import InputError
from fpduck.queries.answer import BAG as BAG
from fpduck.schema.kinds import Columns

if TYPE_CHECKING:
    from fpduck.schema.reading import Reading
    from fpduck.schema.roles import Scan
    from fpduck.store.catalogue import Store
    from fpduck.store.stored import Stored

Result = Mapping[str, Column]


@dataclass(frozen=True)
class Request:
    call: str
    arguments: Mapping[str, Any]  # as given: an INTERVAL is a timedelta, a DATE a date, an absent one None
    cursor: Callable[..., DuckDBPyConnection]  # a new one: it sees nothing temporary or uncommitted
    store: "Store"
    source: str = ""  # SQL that can follow FROM, in the caller's statement
    columns: Columns = field(default_factory=dict)
    models: dict[Any, "Stored"] = field(default_factory=dict)  # one statement sees one version of each
    horizons: list[float] = field(default_factory=list)  # of each fp_windows that the statement has bound

    @property
    def horizon(self) -> float | None:
        """How far the source's labels look ahead, in days or in a numeric time's units.

        It is known where the source is a view or CTE over fp_windows, and lost in a table made from one.
        """
        return max(self.horizons, default=None)

    def value(self, name: str) -> Any:
        """The argument, or else its declared default."""
        given, declared = self.arguments.get(name), CALLS[self.call].arguments if self.call in CALLS else {}
        return declared[name].default if given is None and name in declared else given

    def flag(self, name: str) -> bool:
        if not isinstance(value := self.value(name), bool):
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return value

    def text(self, name: str) -> str:
        value = self.value(name)
        if not isinstance(value, str) or not value.strip():
            raise InputError(
                f"fp_{self.call} needs {name} as text, not {'NULL' if value is None else repr(value)}."
            )
        return value

    def whole(self, name: str, default: Any = None, low: int = 0) -> Any:
        value = self.value(name)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, int | float) or not value >= low or value % 1:
            raise InputError(f"{name} must be a whole number from {low} up, not {value!r}.")
        return int(value)

    def model(self) -> "Stored":
        """The model that the arguments `model` and `version` name."""
        return self.model_version(self.whole("version", low=1))

    def model_version(self, version: int | None) -> "Stored":
        """That version of the model, or with None the current one."""
        key = (self.store.database, self.text("model").casefold(), version)
        if key not in self.models:
            stored = self.store.load(self.text("model"), version)
            if stored.is_outdated:
                from fpduck.calls.upgrade import upgraded

                stored = upgraded(self.store, stored)
            self.models[key] = stored
        return self.models[key]


@dataclass(frozen=True)
class Plan:
    columns: Mapping[str, str]  # the result's names and SQL types; what is no DOUBLE or integer comes as text
    run: Callable[["Reading"], Result] | Callable[[], Result]  # a column that it leaves out is NULL
    scan: "Scan | None" = None  # without one, `run` takes no argument
    source: str | None = None  # to scan in place of the request's
    shown_keep: int | None = None  # how many of the `keep` columns the result shows, if not all
    by_bag: bool = (
        False  # a bag's lines do not depend on other bags, so `run` gets only those that are wanted
    )
    after: Sequence["Plan"] = ()  # for one without a scan: plans that run before it, in the same statement
