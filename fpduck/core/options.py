"""A user's options, checked against what a method declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fpduck.core.errors import InputError, nearest

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Option:
    """An option's default and the values it takes. Callers check them, so methods need not."""

    default: Any
    kind: type  # bool, int, float, str, or list
    choices: tuple[str, ...] = ()
    low: float | None = None  # inclusive bounds
    high: float | None = None


COMMON = {"keep_versions": Option(5, int, low=1), "exact_levels": Option(False, bool)}
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list"}


def resolve(given: Any, declared: Mapping[str, Option]) -> dict[str, Any]:
    """Every declared option, with its default where none is given."""
    if not isinstance(given, dict | None):
        raise InputError(f"options is a struct, such as {{'name': value}}, not {given!r}.")
    values = {name: option.default for name, option in declared.items()}
    for spelt, value in (given or {}).items():
        if (name := spelt.lower()) not in declared:
            raise InputError(f"there is no option '{spelt}' here. {nearest(name, declared)}")
        if value is not None:
            values[name] = _checked(name, value, declared[name])
    return values


def _checked(name: str, value: Any, option: Option) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < float("inf")
    if is_number and (option.kind is float or (option.kind is int and value % 1 == 0)):
        value = option.kind(value)
    elif option.kind is list and isinstance(value, str):
        value = [value]
    elif option.kind in (int, float) or not isinstance(value, option.kind):
        raise InputError(f"the option {name} takes {_WORDS.get(option.kind, 'a struct')}, not {value!r}.")
    if option.choices and (value := value.lower()) not in option.choices:
        raise InputError(f"the option {name} cannot be '{value}'. {nearest(value, option.choices)}")
    if option.low is not None and value < option.low:
        raise InputError(f"the option {name} must be at least {option.low:g}, not {value:g}.")
    if option.high is not None and value > option.high:
        raise InputError(f"the option {name} must be at most {option.high:g}, not {value:g}.")
    return value
