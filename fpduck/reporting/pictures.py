"""The page's pictures, as SVG in data addresses. The browser sets their text, so any script shows."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from fpduck.cells.data import Data, Rows
from fpduck.core.errors import InputError
from fpduck.plot import clouds
from fpduck.plot.clouds import Palette, Viewpoint
from fpduck.reporting.contrasts import Contrasts
from fpduck.reporting.subsets import with_factors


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


def coming_apart(contrasts: Contrasts, shown: list[int], palette: Palette) -> Figure:
    """Bags' means in two features: over all their rows, then within the most telling groups."""
    data, groups = contrasts.data, contrasts.telling_groups(shown, 2)
    pooled = with_factors(data, [])
    assert data.moments is not None and pooled.moments is not None
    means = np.concatenate([pooled.moments.mean, data.moments.mean])[:, shown]
    panel = np.concatenate([np.full(data.bags, -1), contrasts.group])
    panels = [("All conditions together" if groups else "All bags", panel == -1)]
    panels += [(f"Only {contrasts.names[group]}", panel == group) for group in groups]
    rows = Rows(np.arange(len(means)), means, np.ones(len(means)))
    viewpoint = Viewpoint("features", tuple(contrasts.features[at] for at in shown), tuple(range(len(shown))))
    colour = np.concatenate([data.label, data.label[data.bag]])
    return clouds.groups(rows, colour, panels, palette, viewpoint, 0)


def overlay(data: Data, bag: int, palette: Palette, shown: list[int]) -> Figure | None:
    """The bag over the other bags of the palette's classes; None if it shares no group with them."""
    is_it, words = np.arange(data.bags) == bag, data.vocabulary
    peers = data.take(~is_it & np.isin(data.label, list(palette.coloured)))
    try:
        return clouds.overlay(
            peers, data.take(is_it), palette, Viewpoint("features", words.features, tuple(shown)), 3
        )
    except InputError:
        return None
