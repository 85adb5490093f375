"""How every picture looks. Each setting is made on the figure itself, so a user's own style is untouched."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which readers with any common colour blindness tell apart. Shapes repeat them.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
MARKERS = ("o", "s", "^", "D", "v", "P")
BLUE, ORANGE = COLOURS[:2]
INK, MUTED, FAINT = "#1c2733", "#5b6773", "#c5ccd3"
SMALL, NORMAL, LARGE = 8.5, 9.5, 11.5


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Shows it in a notebook that has not loaded pyplot."""
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


def canvas(
    panels: int, width: float, height: float, across: int = 3, extra: float = 0.0
) -> tuple[Figure, list[Axes]]:
    """Panels of this size in inches, row by row, with `extra` inches of height for a legend or title."""
    across = 2 if (panels, across) == (4, 3) else min(across, panels)
    down = -(-panels // across)
    figure = Picture(figsize=(width * across, height * down + extra), layout="constrained")
    axes = [figure.add_subplot(down, across, at + 1) for at in range(panels)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(FAINT)
        ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=SMALL, length=3)
        ax.locator_params(nbins=5)
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_offset_text().set(size=SMALL, color=MUTED)
    return figure, axes


def plain(value: Any, width: int = 28, lines: int = 1) -> str:
    """A user's text as matplotlib must get it: never as mathematics, and short enough for its place."""
    text = "".join(c if c.isprintable() else " " for c in ("NULL" if value is None else str(value)))
    parts = [""]
    for word in re.findall(r"[^ _]+[ _]*|[ _]+", text):  # a line may end after a space or an underscore
        if parts[-1] and len(parts) < lines and len((parts[-1] + word).rstrip()) > width:
            parts.append("")
        parts[-1] += word
    # Names that begin alike often differ at the end.
    head = width * 2 // 3
    parts = [p if len(p) <= width else f"{p[:head]}…{p[head + 1 - width :]}" for p in map(str.rstrip, parts)]
    return "\n".join(parts).replace("$", r"\$")


def distinct(texts: Sequence[str], width: int, lines: int) -> list[str]:
    """Each as `plain`. Those that would be shortened alike keep their start, and the words that differ."""
    short = [plain(text, width, lines) for text in texts]
    told = list(short)
    for at, text in enumerate(texts):
        twins = [set(other.split()) for other, cut in zip(texts, short) if cut == short[at] and other != text]
        if twins:
            own = [word for word in text.split() if not all(word in twin for twin in twins)]
            told[at] = plain(f"{text[: width - 1]}… {' '.join(own).rstrip(',')}", width, lines)
    return [f"{text} ({at + 1})" if told.count(text) > 1 else text for at, text in enumerate(told)]


def reading_order(names: Sequence[Any], codes: Iterable[int]) -> list[int]:
    """The codes as people sort their names: 'line 2' before 'line 10'."""

    def key(code: int) -> tuple[str, int]:
        name = str(names[code]).casefold()
        is_number = re.fullmatch(r"-?[\d.]+", name)  # numbers are in order already
        return "" if is_number else re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), code

    return sorted(map(int, codes), key=key)


def percent(share: float) -> str:
    """In whole points, but never rounded to none or all."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def number(value: float, digits: int = 3) -> str:
    """To that many significant digits, but never rounded to tens."""
    if value == 0 or not 1e-6 <= abs(value) < 1e13:
        return f"{value:z.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def name_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Takes texts that are already `plain`."""
    ax.set_xlabel(x, size=NORMAL, color=MUTED)
    ax.set_ylabel(y, size=NORMAL, color=MUTED)
    ax.set_title(title, size=NORMAL, color=INK, loc="left", weight="bold")


def headline(figure: Figure, text: str) -> None:
    figure.suptitle(plain(text, int(figure.get_figwidth() * 10), 2), size=LARGE, color=INK)


def look(place: int) -> dict[str, Any]:
    """The colour and shape of the class in this place. Those past the palette share a grey."""
    if 0 <= place < len(COLOURS):
        return {"color": COLOURS[place], "marker": MARKERS[place]}
    return {"color": FAINT, "marker": "h"}


def legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]], title: str = "") -> None:
    """Below the panels. Each entry is a name and the look of its line or marker."""
    entries = [(f"{title}:", {})] * bool(title) + list(entries)
    names = [plain(name, 24) for name, _ in entries]
    fitting = max(int(figure.get_figwidth() / (0.55 + 0.085 * max(map(len, names)))), 1)
    down = -(-len(names) // fitting)
    handles = [Line2D([], [], **{"linestyle": "", "markersize": 6, **style}) for _, style in entries]
    made = figure.legend(
        handles,
        [" "] * len(names),  # named below, since matplotlib hides a name that starts with an underscore
        loc="outside lower center",
        ncols=-(-len(names) // down),
        frameon=False,
        fontsize=NORMAL,
        handletextpad=0.3,
        columnspacing=1.4,
    )
    for text, name in zip(made.get_texts(), names):
        text.set(text=name, color=INK)
