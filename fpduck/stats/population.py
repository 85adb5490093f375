"""The toy population of Spallanzani et al., "A fingerprint of a heterogeneous data set" (2021).

Each pair of a class and a group is one Gaussian. `queries/simulate.py` draws bags from them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.errors import InputError, LimitError, nearest

VARIES_BY = ("shared", "class", "group", "both")
MAX_PARAMETERS = 2_000_000  # they are spelt out in the query
MAX_FACTORS = 26  # a letter each


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The arguments of `fp_simulate`."""

    classes: int = 4
    bags: int = 600
    seed: int = 0
    population: int = 0
    first_bag: int = 1
    levels: Sequence[int] = (3, 2)
    features: int = 3
    sub_bags: int | Sequence[int] = 4
    rows: int = 12
    class_shares: Sequence[float] | None = None
    group_shares: Sequence[Sequence[float]] | None = None
    concentration: float = 0.0
    group_distance: float = 10.0
    class_distance: float = 0.5
    volume: float | Sequence[float] = 1.0
    volume_by: str = "shared"
    spectrum: float | Sequence[float] = 0.25
    spectrum_by: str = "shared"
    orientation_by: str = "both"

    def __post_init__(self) -> None:
        for name in ("classes", "bags", "seed", "population", "first_bag", "features", "rows"):
            low = int(name in ("classes", "rows"))
            self._check(name, f"a whole number of at least {low}", [()], low, whole=True)
        for name in ("concentration", "group_distance", "class_distance"):
            self._check(name, "a number of at least 0", [()], 0)
        self._check("levels", "a list of each factor's number of levels", [(-1,)], 1, whole=True)
        self._check(
            "sub_bags", "a whole number of at least 1, or one per class", [(), (self.classes,)], 1, True
        )
        self._check_size()
        self._check_shares("class_shares", f"{self.classes} shares, one per class", (self.classes,))
        wanted = f"{self.classes} lists, one per class, of {self.groups} shares, one per group"
        self._check_shares("group_shares", wanted, (self.classes, self.groups))
        for name in ("volume_by", "spectrum_by", "orientation_by"):
            if (by := getattr(self, name)) not in VARIES_BY:
                raise InputError(f"fp_simulate's {name} cannot be '{by}'. {nearest(str(by), VARIES_BY)}")
        for name, high, wanted in (("volume", 2**62, "above 0"), ("spectrum", 1, "above 0 and at most 1")):
            by = getattr(self, f"{name}_by")
            count = math.prod(self.shape(by))
            wanted = f"a number {wanted}, or with {name}_by := '{by}' a list of {count}"
            self._check(name, wanted, [(), (count,)], math.ulp(0), high=high)

    @property
    def groups(self) -> int:
        return math.prod(int(count) for count in self.levels)

    def shape(self, by: str) -> tuple[int, int]:
        """How many values a property has along the classes and along the groups."""
        return self.classes if by in ("class", "both") else 1, self.groups if by in ("group", "both") else 1

    def _check(
        self,
        name: str,
        wanted: str,
        shapes: list[tuple[int, ...]],
        low: float,
        whole: bool = False,
        high: float = 2**62,
    ) -> None:
        given = getattr(self, name)
        values = np.array(given, object)
        kinds = (int, np.integer) if whole else (int, float, Decimal, np.integer, np.floating)
        shaped = values.shape in shapes or (values.ndim == 1 and (-1,) in shapes)
        if not shaped or not all(isinstance(v, kinds) and low <= float(v) <= high for v in values.flat):
            raise InputError(f"fp_simulate's {name} must be {wanted}, not {given!r:.60}.")

    def _check_shares(self, name: str, wanted: str, shape: tuple[int, ...]) -> None:
        if (shares := getattr(self, name)) is not None:
            self._check(name, wanted, [shape], 0)
            if not np.array(shares, float).sum(axis=-1).all():
                raise InputError(f"fp_simulate's {name} add up to 0: make at least one of a list positive.")

    def _check_size(self) -> None:
        if len(self.levels) > MAX_FACTORS:
            raise LimitError(f"fp_simulate makes at most {MAX_FACTORS} factors: shorten levels.")
        if self.classes * self.groups * (1 + self.features + self.features**2) > MAX_PARAMETERS:
            raise LimitError(
                f"fp_simulate holds at most {MAX_PARAMETERS:,} parameters, about classes × groups × "
                "features²: ask for fewer classes, levels or features."
            )


@dataclass(frozen=True)
class Population:
    class_shares: Array  # (classes,)
    group_shares: Array  # (classes, groups) p(group | class); the last factor's level changes fastest
    mean: Array  # (classes, groups, d)
    loading: Array  # (classes, groups, d, d) a row is mean + loading @ (standard normal)


def population_of(settings: Simulation) -> Population:
    # A stream for each property, so that changing one argument leaves the others' draws as they were.
    shares, centres, offsets, volumes, spectra, rotations = np.random.default_rng(settings.population).spawn(
        6
    )
    pairs, d = (settings.classes, settings.groups), settings.features

    preference = float(settings.concentration) * shares.normal(size=pairs)
    group_shares = np.exp(preference - preference.max(axis=1, keepdims=True))
    if settings.group_shares is not None:
        group_shares = np.array(settings.group_shares, float)
    class_shares = (
        np.ones(settings.classes) if settings.class_shares is None else np.array(settings.class_shares, float)
    )

    direction = offsets.normal(size=(*pairs, d))
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
    mean = (
        float(settings.group_distance) * _lattice(settings.groups, d, centres)
        + float(settings.class_distance) * direction
    )

    volume, scale = _varied(settings.volume, settings.shape(settings.volume_by), volumes)
    spectrum, power = _varied(settings.spectrum, settings.shape(settings.spectrum_by), spectra)
    eigenvalues = (volume * scale)[..., None] * (spectrum**power)[..., None] ** np.linspace(0, 1, d)
    axes = np.linalg.qr(rotations.normal(size=(*settings.shape(settings.orientation_by), d, d))).Q
    return Population(
        class_shares / class_shares.sum(),
        group_shares / group_shares.sum(axis=1, keepdims=True),
        mean,
        np.broadcast_to(axes * np.sqrt(eigenvalues)[..., None, :], (*pairs, d, d)),
    )


def _lattice(points: int, d: int, random: np.random.Generator) -> Array:
    """(points, d) distinct points of a unit grid, so that no two are closer than 1."""
    if d == 0:
        return np.zeros((points, 0))
    free = min(d, 32)  # enough for any number of groups, and the grid's size stays within 64 bits
    side = max(2, math.ceil(points ** (1 / free)))
    chosen = random.choice(side**free, points, replace=False)
    digits = chosen[:, None] // side ** np.arange(free) % side
    return np.hstack([digits, random.integers(side, size=(points, d - free))]).astype(float)


def _varied(
    given: float | Sequence[float], shape: tuple[int, int], random: np.random.Generator
) -> tuple[Array, Array]:
    """The values, and a modifier for each: a lone value that is to vary gets ones spread from 1/2 to 2."""
    values, count = np.array(given, float), math.prod(shape)
    if values.ndim or count == 1:
        return values.reshape(shape), np.ones(shape)
    return np.full(shape, values), random.permutation(np.geomspace(0.5, 2, count)).reshape(shape)
