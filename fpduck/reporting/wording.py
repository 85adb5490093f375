"""Numbers and findings in plain words."""

from collections.abc import Sequence

import numpy as np

from fpduck.plot.style import percent
from fpduck.reporting.contrasts import Trait
from fpduck.schema.reading import SEPARATOR


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """'a, b and c', or 'a, b and 5 more'."""
    shown = [*names] if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(names: Sequence[str], most: int = 8) -> str:
    return listed([f"“{name}”" for name in names], most)


def bag_name(key: str) -> str:
    return key.replace(SEPARATOR, ", ").replace("\x1e", "")


def apart(one: float, other: float) -> tuple[str, str]:
    """Two numbers, with the digits that it takes to show their difference."""
    larger, gap = max(abs(one), abs(other)), abs(one - other)
    decimals = 1 - int(np.floor(np.log10(min(gap, larger) or 1)))
    if decimals > 7 or larger >= 1e13:
        digits = int(np.clip(np.log10(larger) + decimals + 1, 2, 15))
        return f"{one:.{digits}g}", f"{other:.{digits}g}"
    return f"{one:z,.{max(decimals, 0)}f}", f"{other:z,.{max(decimals, 0)}f}"


def describe(trait: Trait) -> dict[str, str]:
    """The column, what is said of it, and the figures behind that."""
    measure, is_more = trait.measure, trait.own > trait.others
    # Allowing for the groups can carry an average a little past its natural bounds.
    low, high = {"spread": (0, np.inf), "link": (-1, 1), "gaps": (0, 1)}.get(
        measure.aspect, (-np.inf, np.inf)
    )
    own, others = np.clip([trait.own, trait.others], low, high)
    figures = "{} against {}".format(*apart(own, others))
    shares = "{}% against {}% of rows".format(*apart(100 * own, 100 * others))
    if measure.aspect == "link":
        says = (
            "is less tied to"
            if abs(own) < abs(others)
            else "rises more with"
            if own > 0
            else "falls more against"
        )
        says, figures = f"{says} {measure.other}", f"correlation {figures}"
    else:
        level = "empty" if measure.other is None else f"“{measure.other}”"
        more, less, figures = {
            "level": ("is higher", "is lower", figures),
            "spread": ("varies more", "varies less", f"standard deviation {figures}"),
            "gaps": ("is missing more often", "is missing less often", shares),
            "mix": (f"is more often {level}", f"is less often {level}", shares),
            "size": ("Its bags have more rows", "Its bags have fewer rows", figures),
        }[measure.aspect]
        says = more if is_more else less
    where = f" where {trait.levels}" if trait.levels else ""
    return {"column": measure.column, "says": says + where, "figures": figures}


def chance(probability: float) -> str:
    """A model's probability is never a certainty, whatever it rounds to."""
    return "" if np.isnan(probability) else percent(float(np.clip(probability, 0.001, 0.999)))
