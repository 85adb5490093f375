"""The page's pictures, as SVG in data addresses. The browser sets their text, so any script shows."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Image:
    address: str
    width: int  # in CSS pixels


@contextmanager
def page_style() -> Iterator[None]:
    """The same page whatever the user's matplotlib settings, which are restored afterwards."""
    with (
        matplotlib.style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "fpduck"}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def image(figure: Figure) -> Image:
    figure.savefig(
        svg := io.BytesIO(),
        format="svg",
        dpi=170,
        metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    )
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Image(address, round(100 * figure.get_figwidth()))
