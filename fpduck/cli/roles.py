"""The flags that say what a file's columns are for, shared by the commands that fit a model."""

import argparse
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.methods import METHODS

_LISTS = ("bag", "factors", "features", "ignore")
_OUTCOMES = {"label": "class", "target": "number"}
_SQL_ARGUMENT = re.compile(
    r"\b(bag|label|target|time|factors|features|ignore|split_by|method) := (\[.*?'\]|'(?:[^']|'')*')"
)
_AS_TARGET = re.compile(r"name it in target: .*\b(target := '(?:[^']|'')*').*")
_SQL_OPTION = re.compile(r"options := \{'(\w+)': '?([^'}]*)'?\}")


def add_arguments(parser: argparse.ArgumentParser, outcomes: Sequence[str] = ("label",)) -> None:
    """The command takes exactly one of the `outcomes`."""
    parser.epilog = (
        "Separate columns with spaces or commas. A list that is not given is inferred from the types."
    )

    def columns(flag: str, purpose: str, required: bool = False) -> None:
        count = "+" if required else "*"
        parser.add_argument(
            flag, nargs=count, action="extend", required=required, metavar="COLUMN", help=purpose
        )

    columns("--bag", "the columns that say which thing a row is of", required=True)
    one_of = parser.add_mutually_exclusive_group(required=True) if len(outcomes) > 1 else parser
    for role in outcomes:
        purpose = f"the column with each bag's {_OUTCOMES[role]}"
        one_of.add_argument(f"--{role}", required=one_of is parser, metavar="COLUMN", help=purpose)
    parser.add_argument("--labels", metavar="FILE", help="a file with that column and those of --bag")
    columns("--factors", "the conditions of a measurement; give the flag alone for none")
    columns("--features", "what was measured")
    columns("--ignore", "columns to leave out")
    parser.add_argument("--time", metavar="COLUMN", help="the date or number that orders each bag's rows")
    parser.add_argument("--split-by", metavar="COLUMN", help="bags that share its value stay in one fold")
    parser.add_argument("--method", default="evidence", help=f"{', '.join(METHODS)} (default: %(default)s)")
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the method; repeatable",
    )


def from_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `fpduck.fit`."""
    lists = {role: column_list(getattr(arguments, role)) for role in _LISTS}
    single = {
        role: getattr(arguments, role)
        for role in (*_OUTCOMES, "time", "split_by", "method")
        if role in arguments
    }
    return {**lists, **single, "options": dict(map(_option, arguments.option)) or None}


def column_list(words: Sequence[str] | None) -> list[str] | None:
    r"""Commas separate names, and `\,` is a comma within one."""
    if words is None:
        return None
    names = (name.strip().replace("\\,", ",") for word in words for name in re.split(r"(?<!\\),", word))
    return [name for name in names if name]


@contextmanager
def remedies_as_flags(arguments: argparse.Namespace) -> Iterator[None]:
    """Rewords a refusal that offers SQL's arguments, so that its remedy can be pasted here."""
    from fpduck.schema.roles import AmbiguousColumns

    try:
        yield
    except AmbiguousColumns as error:
        flags = f"{_flag('factors', error.factors)} {_flag('features', error.features)}"
        flags += f" {_flag('time', [error.time])}" if error.time else ""
        raise InputError(f"{error.cause} Say which; for the likeliest reading, add: {flags}") from None
    except InputError as error:
        command = "fpduck regress with " * (arguments.subcommand == "classify")
        line = _AS_TARGET.sub(rf"use {command}\1 in place of --label.", str(error))
        line = _SQL_ARGUMENT.sub(_as_flag, _SQL_OPTION.sub(r"--option \1=\2", line))
        for word in (word for role in _LISTS for word in getattr(arguments, role) or ()):
            if "," in word and any(
                f"no column {literal(name)}" in line for name in column_list([word]) or ()
            ):
                escaped = shlex.quote(word.replace(",", "\\,"))
                line += f" A comma separates names: if this is one name, write {escaped}."
                break
        raise InputError(
            re.sub(r"(?i)(?<=list )((?:it|fewer) in )(?=factors|features|ignore)", r"\1--", line)
        ) from None


def _as_flag(argument: re.Match[str]) -> str:
    return _flag(
        argument[1], [name.replace("''", "'") for name in re.findall(r"'((?:[^']|'')*)'", argument[2])]
    )


def _flag(role: str, names: Sequence[str]) -> str:
    # A leading space keeps a name such as -x from being taken for a flag.
    words = [" " * name.startswith("-") + name.replace(",", "\\,") for name in names]
    return shlex.join([f"--{role.replace('_', '-')}", *words])


def _option(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not (name and equals):
        raise InputError(f"--option takes NAME=VALUE, such as exact_levels=true, not '{setting}'.")
    return name.strip().replace("-", "_"), _value(value.strip())


def _value(text: str) -> Any:
    """JSON, a list of values with commas between, or else text."""
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        if "," in text:
            return [_value(item.strip()) for item in text.strip("[]").split(",")]
        return float(text) if re.fullmatch(r"-?\.\d+", text) else text
