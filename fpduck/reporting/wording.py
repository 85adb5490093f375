"""Numbers and findings in plain words."""

from collections.abc import Sequence

import numpy as np

from fpduck.plot.style import number
from fpduck.schema.reading import SEPARATOR

# The summaries of fp_effects and fp_anomalies. One that is not here is shown by its own name.
SUMMARIES = {
    "mean": "average",
    "sd": "standard deviation",
    "min": "lowest value",
    "max": "highest value",
    "measured_share": "share of rows with a value",
    "first": "first value",
    "last": "latest value",
    "change": "change from first to latest",
    "slope": "slope per {unit}",
    "last_step": "latest step",
    "mean_abs_step": "average step",
    "autocorrelation": "correlation with its next value",
    "time_since_min": "time since its lowest value",
    "time_since_max": "time since its highest value",
    "time_since_change": "time since it last changed",
    "time_since_measured": "time since it was last read",
    "share": "share of rows",
    "rows": "number of rows",
    "time_span": "time since the first row",
    "wait": "time since the last row",
}


def summary_name(summary: str, time_unit: str) -> str:
    if summary.startswith("correlation with "):  # the rest is a column's name
        return summary
    return SUMMARIES.get(summary, summary.replace("_", " ")).format(unit=time_unit)


def sentence(note: str) -> str:
    return f"{note[0].upper()}{note[1:]}."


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


def like(value: float, scale: float) -> str:
    """To the place of the scale's second digit, so that 1,000.25 survives among values 0.1 apart."""
    if not np.isfinite(value):
        return "–"
    decimals = 1 - int(np.floor(np.log10(abs(scale) or 1))) if np.isfinite(scale) else 2
    rounded = round(float(value), max(decimals, 0))
    return number(rounded, int(np.clip(np.log10(abs(rounded) or 1) + decimals + 2, 1, 15)))


def apart(one: float, other: float) -> tuple[str, str]:
    """Two numbers, each with two digits of its own and enough to show their difference."""
    scales = (
        min(abs(one - other) or abs(one), abs(value) + abs(one - other) / 100) for value in (one, other)
    )
    return like(one, next(scales)), like(other, next(scales))


def amount(value: float) -> str:
    return number(value) if np.isfinite(value) else "–"


def duration(days: float) -> str:
    units = {"day": days, "hour": days * 24, "minute": days * 1440}
    unit, count = next(((unit, n) for unit, n in units.items() if n >= 1), ("second", days * 86_400))
    return f"{number(count)} {unit}{'s' * (number(count) != '1')}"


def rounded(value: float) -> str:
    """For an estimate, which does not bear a third digit."""
    return number(value, 2)


def percent(share: float) -> str:
    """In whole points, with more digits near none or all, which a rare class needs."""
    if not np.isfinite(share):
        return "–"
    if 0 < share < 0.0995:
        return f"{number(100 * share, 2)}%"
    return f"{100 - float(number(100 - 100 * share, 1)):.10g}%" if 0.99 < share < 1 else f"{share:z.0%}"


def chance(probability: float) -> str:
    """A model's probability is never a certainty, whatever it rounds to."""
    return "over 99%" if probability > 0.99 else "under 0.1%" if probability < 0.001 else percent(probability)


def decimal(skill: float) -> str:
    """Only a perfect skill is shown as 1."""
    if 0.995 <= skill < 1:
        return f"{min(skill, 0.999):.3f}"
    return f"{skill:z,.2f}" if np.isfinite(skill) else "–"
