"""Each bag as a curve per feature on a common grid, and two large families of summaries of their shape.

Curves are whole numbers, so that rounding in the source can never tip a comparison.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen

STEPS_PER_SD = 2**16  # spectra differ in the third digit of their second differences
WIDEST = 32  # standard deviations; a convolution of such values still fits 32 bits
TAPS = np.array(list(combinations(range(9), 3)))  # where a kernel of nine weights has 2 in place of -1
VALUES, STEPS, STEP_SIZES = range(3)
READS = [VALUES, VALUES, STEPS, STEP_SIZES]  # what a kernel reads is drawn from these
MIXED = 3  # features that a kernel sums at most; more did no better
QUANTILES = 9  # of a whole curve and of its steps
BLOCK = 64  # bags that are convolved together, along the processor's vectors


def resample(starts: Array, time: Array, x: Array, begin: Array, end: Array, length: int) -> Array:
    """(d, length, bags) standard scores `x`, joined by straight lines and level beyond a bag's ends."""
    curves = np.zeros((x.shape[1], length, len(starts) - 1), np.int32)
    _resample(frozen(starts, np.int64), frozen(time), frozen(x), frozen(begin), frozen(end), curves)
    return curves


@njit(cache=True, nogil=True, error_model="numpy")
def _resample(starts: Array, time: Array, x: Array, begin: Array, end: Array, curves: Array) -> None:
    length = curves.shape[1]
    at, value = np.empty(len(time)), np.empty(len(time))
    for b in range(len(begin)):
        for j in range(x.shape[1]):
            points, tied = 0, 0.0
            for r in range(starts[b], starts[b + 1]):
                if x[r, j] == x[r, j]:
                    tied = tied + 1 if points and time[r] == at[points - 1] else 1.0
                    points += tied == 1
                    before = value[points - 1] if tied > 1 else 0.0
                    at[points - 1], value[points - 1] = time[r], before + (x[r, j] - before) / tied
            p = 0
            for i in range(length if points else 0):
                now = begin[b] + (end[b] - begin[b]) * i / (length - 1)
                while p + 1 < points and at[p + 1] <= now:
                    p += 1
                found = value[p]
                if p + 1 < points and now > at[p]:
                    found += (value[p + 1] - found) * (now - at[p]) / (at[p + 1] - at[p])
                curves[j, i, b] = np.floor(min(max(found, -WIDEST), WIDEST) * STEPS_PER_SD + 0.4871)


def interval_statistics(curves: Array, depth: int) -> Array:
    """(d, statistics, bags) of halves, quarters and so on of the curves, their differences and spectra.

    After Dempster, Schmidt and Webb, "QUANT", with the mean, extremes and spread in place of quantiles,
    since those of a longer interval follow from its parts. Only the whole curve gets quantiles.
    """
    x = curves / STEPS_PER_SD
    steps = np.diff(x, axis=1)
    spectrum = np.abs(np.fft.rfft(x - x.mean(axis=1, keepdims=True), axis=1))[:, 1:] / x.shape[1]
    found = []
    for series, levels in (x, depth), (steps, depth), (np.diff(steps, axis=1), depth - 1), (spectrum, depth):
        found += _dyadic(series, min(max(levels, 1), int(np.log2(series.shape[1])) + 1))
    for series in x, steps:
        places = np.unique(np.linspace(0, series.shape[1] - 1, QUANTILES + 2).round().astype(int))[1:-1]
        found.append(np.sort(series, axis=1)[:, places])
    return np.concatenate([*found, found[-2] - x.mean(axis=1, keepdims=True)], axis=1)


def _dyadic(series: Array, levels: int) -> list[Array]:
    edges = np.linspace(0, series.shape[1], 2 ** (levels - 1) + 1).astype(int)
    parts = [series[:, start:stop] for start, stop in pairwise(edges)]
    total, low, high = (
        np.stack([of(part, axis=1) for part in parts], axis=1) for of in (np.sum, np.min, np.max)
    )
    squares = np.stack([np.einsum("dlb,dlb->db", part, part) for part in parts], axis=1)
    size, found = np.diff(edges)[:, None], []
    for level in range(levels):
        found.append(total / size)
        if size.min() > 2:
            found += [low, high, np.sqrt(np.maximum(squares / size - np.square(found[-1]) - 1e-10, 0))]
        if level + 1 < levels:
            total, squares, size = (a[..., ::2, :] + a[..., 1::2, :] for a in (total, squares, size))
            low, high = np.minimum(low[:, ::2], low[:, 1::2]), np.maximum(high[:, ::2], high[:, 1::2])
    return found


@dataclass(frozen=True)
class Convolutions:
    """How often small kernels exceed some thresholds (Dempster, Schmidt and Webb, "MiniRocket")."""

    kernel: Array  # (kernels, 6) three TAPS, the dilation, whether it runs past the ends, and what it reads
    feature: Array  # (kernels, MIXED) the features whose sum it reads, or -1
    threshold: Array  # (kernels, thresholds)

    @staticmethod
    def fit(curves: Array, kernels: int, thresholds: int) -> "Convolutions":
        """Each threshold is the kernel's output at a random place in a random bag."""
        (d, length, bags), random, each = curves.shape, np.random.default_rng(0), np.arange(kernels)
        dilation = (1.2 * max((length - 1) / 8, 1)) ** random.random(kernels) // 1
        padded = (each % 2 == 0) | (8 * dilation + 4 > length)
        taps, reads = TAPS[each // 2 % len(TAPS)], random.choice(READS, kernels)
        kernel = np.column_stack([taps, dilation, padded, reads]).astype(np.int64)
        feature = np.pad(np.argsort(random.random((kernels, d)), axis=1), ((0, 0), (0, MIXED)))[:, :MIXED]
        feature[np.arange(MIXED) >= (min(d, MIXED) + 1) ** random.random((kernels, 1)) // 1] = -1

        margin = (4 * kernel[:, 3] * ~padded)[:, None, None]
        at = random.integers(margin, length - margin, (kernels, thresholds, 1))
        at, bag = at + kernel[:, 3, None, None] * np.arange(-4, 5), random.integers(bags, size=at.shape)
        now, then = (
            sum(
                curves[j, (at + ahead).clip(0, length - 1), bag] * (j >= 0)
                for j in feature.T[..., None, None]
            )
            for ahead in (0, 1)
        )
        read = np.choose(reads[:, None, None], [now, then - now, np.abs(then - now)]) * (
            (at >= 0) & (at < length)
        )
        weight = 3 * (np.arange(9)[:, None] == taps[:, None]).sum(axis=2) - 1
        return Convolutions(kernel, feature, np.einsum("ktw,kw->kt", read, weight))

    def of(self, curves: Array) -> Array:
        """(bags, kernels x thresholds) shares of the curve's length."""
        found = np.empty((curves.shape[2], self.threshold.size), np.float32)
        tables = (
            frozen(self.kernel, np.int64),
            frozen(self.feature, np.int64),
            frozen(self.threshold, np.int32),
        )
        _convolve(frozen(curves, np.int32), *tables, found)
        return found

    def reads(self, d: int) -> Array:
        """(kernels, d) 1 for the features that each sums."""
        return (self.feature[:, :, None] == np.arange(d)).sum(axis=1)

    def is_valid(self, d: int, length: int) -> bool:
        """The compiled loop checks no bounds, and a model can come from a file."""
        dilation, padded = self.kernel[:, 3], self.kernel[:, 4]
        return bool(
            self.feature.max() < d and ((dilation > 0) & ((padded != 0) | (8 * dilation < length))).all()
        )


@njit(cache=True, nogil=True)
def _convolve(curves: Array, kernel: Array, feature: Array, threshold: Array, found: Array) -> None:
    (d, length, bags), thresholds = curves.shape, threshold.shape[1]
    block, read = np.zeros((d, length, BLOCK), np.int32), np.zeros((length, BLOCK), np.int32)
    output, count = np.zeros(BLOCK, np.int32), np.zeros((thresholds, BLOCK), np.int32)
    for first in range(0, bags, BLOCK):
        some = min(BLOCK, bags - first)
        for j in range(d):
            for i in range(length):
                for b in range(some):
                    block[j, i, b] = curves[j, i, first + b]
        for k in range(len(kernel)):
            read.fill(0)
            count.fill(0)
            for j in feature[k]:
                for i in range(length if j >= 0 else 0):
                    for b in range(BLOCK):
                        read[i, b] += block[np.uint64(j), i, b]
            for i in range(length if kernel[k, 5] != VALUES else 0):
                later, unsigned = np.uint64(min(i + 1, length - 1)), kernel[k, 5] == STEP_SIZES
                for b in range(BLOCK):
                    output[b] = read[later, b] - read[i, b]
                for b in range(BLOCK):
                    read[i, b] = abs(output[b]) if unsigned else output[b]
            margin = 0 if kernel[k, 4] else 4 * kernel[k, 3]
            for i in range(margin, length - margin):
                output.fill(0)
                for tap in range(9):
                    weight = np.int32(2 if tap in (kernel[k, 0], kernel[k, 1], kernel[k, 2]) else -1)
                    at = i + (tap - 4) * kernel[k, 3]
                    if 0 <= at < length:
                        for b in range(BLOCK):
                            output[b] += weight * read[np.uint64(at), b]
                for t in range(thresholds):
                    limit = threshold[k, t]
                    for b in range(BLOCK):
                        count[t, b] += output[b] > limit
            for b in range(some):
                for t in range(thresholds):
                    found[first + b, k * thresholds + t] = count[t, b] / (length - 2 * margin)
