"""What a value means where its spelling alone does not tell: 1.234, 1,234 and 01/02/2024."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from fpduck.files.survey import Tally

# For each ambiguous form: whether a number is over a thousand, or a date has its month first. None is doubt.
Convention = dict[str, bool | None]

_SHOW_A_POINT, _SHOW_A_COMMA = {"point", "point_grouped"}, {"comma", "comma_grouped"}
_SHOW_A_MARK, _SHOW_AN_ORDER = _SHOW_A_POINT | _SHOW_A_COMMA, {"day_first", "month_first"}


def may_differ(forms: Set[str], separators: Set[str]) -> bool:
    """Whether files that hold these forms between them could mean different things by one spelling."""
    has_commas = bool(forms & _SHOW_A_COMMA) or ";" in separators
    return (
        "comma_or_thousand" in forms
        or ("point_or_thousand" in forms and has_commas)
        or ("either_first" in forms and len(separators) > 1)
        or forms >= _SHOW_AN_ORDER
    )


def conventions(tallies: Iterable[Tally], separators: Mapping[str, str]) -> dict[int, dict[str, Convention]]:
    """By column and file. A file that shows none follows those with its separator, as one day's log must.

    It is in doubt, though, if alone it would be read in another way.
    """
    in_column, in_file = defaultdict(set), defaultdict(set)
    places: dict[tuple[int, str], None] = {}
    for tally in tallies:
        places[tally.column, tally.file] = None
        for scope in (tally.file, (separators[tally.file],)):
            in_column[tally.column, scope].add(tally.form)
            in_file[scope].add(tally.form)
    found: dict[int, dict[str, Convention]] = defaultdict(dict)
    for at, file in places:
        separator = separators[file]
        own, shared = (_shown(in_column[at, of], in_file[of], separator) for of in (file, (separator,)))
        for form, verdict in own.items():
            if verdict is None:
                own[form] = shared[form]
            elif verdict != shared[form] and form == "point_or_thousand" and not in_file[file] & _SHOW_A_MARK:
                own[form] = None
        found[at][file] = own
    return found


def _shown(column: Set[str], file: Set[str], separator: str) -> Convention:
    """`column` and `file` are the forms that each holds. The column's own habit counts first."""
    seen = column if column & _SHOW_A_MARK else file
    points, commas = bool(seen & _SHOW_A_POINT), bool(seen & _SHOW_A_COMMA)
    point_is_decimal = points or not (commas or separator == ";")
    comma_groups = points and not commas and ("point_grouped" in file or seen is not column)
    is_month_first = "month_first" in column if len(column & _SHOW_AN_ORDER) == 1 else None
    verdicts = {
        "point_or_thousand": False if point_is_decimal else "comma_grouped" in file or None,
        "comma_or_thousand": False if commas and not points else comma_groups or None,
        **dict.fromkeys(("day_first", "month_first", "either_first"), is_month_first),
    }
    return {form: verdict for form, verdict in verdicts.items() if form in column}


def year_may_be_first(tallies: Sequence[Tally]) -> bool:
    """Whether 24/01/13 could be year/month/day. Days take more values than months or years do."""
    dates = [list(map(int, re.findall(r"\d+", date))) for tally in tallies for date in tally.short_dates]
    if not dates or any(middle > 12 or not 1 <= last <= 31 for _, middle, last in dates):
        return False
    first, middle, last = (len(set(numbers)) for numbers in zip(*dates))
    return first <= max(middle, last)
