"""What fpduck refuses, and how a refusal is worded: one line with the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

PREFIX = "fpduck: "


class Error(Exception):
    """The root of every error that fpduck raises."""

    def __init__(self, message: str) -> None:
        super().__init__(PREFIX + " ".join(message.removeprefix(PREFIX).splitlines()))


class InputError(Error, ValueError):
    """The arguments or the data cannot be used as they are."""


class ArgumentError(InputError, TypeError):
    """A Python twin got an argument that it does not have."""


class LimitError(InputError):
    """The input is past a stated limit."""


class ModelError(Error):
    """A model is unknown or damaged, or cannot serve this call."""


class UnknownModel(ModelError):
    """The database has no model of that name."""


class StorageError(Error):
    """A database or file cannot be opened or written."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""


def missing_extra(what: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{what} needs the extra '{extra}': in fpduck's folder, run pip install \".[{extra}]\"."
    )


def first_few(texts: Iterable[str], most: int) -> str:
    """A list for a message, cut short."""
    listed = list(texts)
    return ", ".join(listed[:most]) + ", …" * (len(listed) > most)


def nearest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the first few."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    if not spellings:
        return "There are none."
    if close := get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5):
        return f"Did you mean '{spellings[close[0]]}'?"
    shown = ", ".join(f"'{candidate}'" for candidate in list(spellings.values())[:8])
    return f"Choose from {shown}{', …' if len(spellings) > 8 else '.'}"
