"""An estimate with its 95% interval, the checks on a sampling design, and the one bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Bounds = tuple[float, float]  # the least and the most possible
Column = Any  # a list, an array or a Series, read by position

RESAMPLES = 2000
MOST_DRAWS = 1000  # in one resample
TAIL = 0.025  # on each side of a 95% interval
SAME = 1e-9  # scores closer than this differ only by rounding
FEWEST_CLUSTERS = 5  # below this, resampling gives no interval
FEW_CLUSTERS = 20  # below this, it gives one with a warning


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% interval and its number of units. What is undefined is NaN, and `note` says why."""

    value: float
    low: float
    high: float
    n: int
    note: str = ""

    def __str__(self) -> str:
        text = interval_text(self.value, self.low, self.high, ".3f", label="95% interval ")
        return f"{text}, n = {self.n}" + (f"; {self.note}" if self.note else "")

    def noting(self, note: str) -> "Estimate":
        """The same estimate with one more remark."""
        return replace(self, note="; ".join(filter(None, [self.note, note])))


def interval_text(
    value: float, low: float, high: float, style: str = "z.1f", *, label: str = "", missing: str = "undefined"
) -> str:
    """A figure as every sentence and table writes it: "76.0 (70.7 to 78.7)", or "76.0" with no interval."""
    if pd.isna(value):
        return missing
    return f"{value:{style}}" + ("" if pd.isna(low) else f" ({label}{low:{style}} to {high:{style}})")


def seen_text(rate: float, text: str, unseen: bool, *, bound: str = "at least ") -> str:
    """The `text` of a rate of failures. Where some went `unseen` it is a lower bound, and never a zero."""
    if not unseen or pd.isna(rate):
        return text
    return f"{bound}{text}" if rate else "none seen"


def undefined(n: int, why: str) -> Estimate:
    """An estimate that has no value."""
    return Estimate(np.nan, np.nan, np.nan, n, why)


def numbers(values: Column, name: str) -> Floats:
    """One column as floats, with None as NaN. Text and infinities are refused."""
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must be one list of numbers")
    try:
        plain = isinstance(values, np.ndarray) and values.dtype == float
        array: Floats = values if plain else pd.Series(values).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if np.isinf(array).any():
        raise ValueError(f"{name} holds an infinite value; use NaN for what is missing")
    return array


def check_bounds(values: Floats, bounds: Bounds | None) -> None:
    if bounds is None:
        return
    limits = numbers(bounds, "bounds")
    if len(limits) != 2 or not limits[0] < limits[1]:
        raise ValueError(f"bounds must be two finite numbers, the least first, not {bounds}")
    outside = values[(values < limits[0] - 1e-9) | (values > limits[1] + 1e-9)]
    if len(outside):
        raise ValueError(f"the value {outside[0]:g} lies outside the bounds {tuple(bounds)}")


def cluster_codes(clusters: Column | None, keep: NDArray[np.bool_]) -> Codes:
    """Number the clusters of the units in `keep` from 0. Without clusters, each unit is its own."""
    if clusters is None:
        return np.arange(int(keep.sum()))
    labels = clusters if isinstance(clusters, np.ndarray) and clusters.ndim == 1 else pd.Series(clusters)
    if len(labels) != len(keep):
        raise ValueError(f"clusters has {len(labels)} entries for {len(keep)} units; give one for each")
    codes: Codes = pd.factorize(labels[keep])[0]
    if (codes < 0).any():
        raise ValueError("clusters has a missing entry; name the cluster of every unit")
    return codes


def sampling_weights(probabilities: Column | None, keep: NDArray[np.bool_]) -> Floats:
    """Inverse-probability weights of the units in `keep`, scaled to a mean of 1."""
    if probabilities is None:
        return np.ones(int(keep.sum()))
    chances = numbers(probabilities, "probabilities")
    if len(chances) != len(keep):
        raise ValueError(f"probabilities has {len(chances)} entries for {len(keep)} units; give one for each")
    wrong = (chances < 0) | (chances > 1) | (keep & ~(chances > 0))
    if wrong.any():
        raise ValueError(f"probabilities must be above 0 and at most 1, not {chances[wrong][0]:g}")
    weights: Floats = 1 / chances[keep]
    return weights / weights.mean() if len(weights) else weights


def cluster_sums(terms: Floats, codes: Codes) -> Floats:
    """Add up the rows of `terms` (units × terms) within each cluster."""
    sums = [np.bincount(codes, weights=column) for column in terms.T]
    return np.column_stack(sums).astype(float) if sums else terms


def resample_sums(sums: Floats, *, seed: int | np.random.Generator = 0) -> Floats:
    """The column totals of `sums` (clusters × terms) in each of RESAMPLES resamples of the clusters.

    This is the Bayesian bootstrap: clusters get Dirichlet weights, so no resample loses a rare answer
    altogether. Identical clusters share one draw, so their order does not matter. Very many distinct
    ones are dealt at random into MOST_DRAWS bundles, which are just as independent, to bound the cost.
    """
    rows = np.ascontiguousarray(sums, dtype=float)
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    random = np.random.default_rng(seed)
    distinct, sizes = rows[first], np.ones(len(first))
    if len(first) > MOST_DRAWS:
        bundles = random.permutation(len(rows)) % MOST_DRAWS
        distinct = cluster_sums(np.repeat(distinct, counts, axis=0), bundles)
        counts, sizes = np.ones(MOST_DRAWS, dtype=np.intp), np.bincount(bundles).astype(float)
    weights = random.standard_gamma(counts, size=(RESAMPLES, len(counts)))
    totals: Floats = weights @ distinct * len(rows) / (weights @ sizes)[:, None]
    return totals


def bootstrap(
    statistic: Callable[[Floats], Floats],
    terms: Floats,
    codes: Codes,
    weights: Floats,
    *,
    seed: int = 0,
    unseen: tuple[Floats, Floats] | None = None,
) -> Estimate:
    """A statistic of weighted column totals, with its interval from resampling clusters.

    `terms` is units × terms, and `statistic` maps resamples × totals to one value for each resample.
    `unseen` holds the terms of two imagined units. The first is added for the lower limit and the second
    for the upper one, so that a sample with no disagreement does not claim certainty.
    """
    sums = cluster_sums(terms * weights[:, None], codes)
    count = len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(sums.sum(axis=0, keepdims=True))[0])
        if count < FEWEST_CLUSTERS:
            note = f"too few for an interval: {count} independent, of the {FEWEST_CLUSTERS} needed"
            return Estimate(value, np.nan, np.nan, len(terms), note)
        random = np.random.default_rng(seed)
        totals = resample_sums(sums, seed=random)
        if unseen is None:
            lower = upper = statistic(totals)
        else:
            mass = random.standard_exponential((RESAMPLES, 1)) * np.mean(weights**2)
            lower, upper = (statistic(totals + mass * unit) for unit in unseen)
    # Plain percentiles are too narrow in small samples: widen them as a t interval widens a normal one.
    tail = special.ndtr(special.stdtrit(count - 1, TAIL) * np.sqrt((count + 1) / (count - 1)))
    low = float(np.nanquantile(lower, tail, method="lower"))
    high = float(np.nanquantile(upper, 1 - tail, method="higher"))
    note = f"a rough interval: only {count} independent" if count < FEW_CLUSTERS else ""
    return Estimate(value, min(low, value), max(high, value), len(terms), note)


def mean(
    values: Column,
    *,
    bounds: tuple[float, float] | None = None,
    weights: Column | None = None,
    clusters: Column | None = None,
    probabilities: Column | None = None,
) -> Estimate:
    """A mean, rate or ratio, with a clustered interval. Missing values are left out.

    With `bounds` (least, most possible), the interval allows for one more cluster at either bound. It
    stays honest with few clusters or no events, and for independent 0/1 values it is Clopper and
    Pearson's. Without bounds it is a t interval. For a ratio Σa / Σb, pass a / b with `weights=b`.
    """
    x = numbers(values, "values")
    check_bounds(x, bounds)
    size = np.ones(len(x)) if weights is None else numbers(weights, "weights")
    if len(size) != len(x) or not (size[~np.isnan(x)] >= 0).all():
        raise ValueError("weights needs one number, 0 or more, for each value")
    keep = ~np.isnan(x) & (size > 0)
    codes, size, x = (
        cluster_codes(clusters, keep),
        size[keep] * sampling_weights(probabilities, keep),
        x[keep],
    )
    if not len(x):
        return undefined(0, "there are no values")
    whole = Clusters.of(x, size, codes, np.zeros(len(x), np.intp), 1)
    count, value, error = (float(part[0]) for part in whole.summary())
    if bounds is not None:
        low, high = whole.limits(bounds)
        return Estimate(value, float(low[0]), float(high[0]), len(x))
    if count < 2 or np.ptp(whole.means) < 1e-12:
        return Estimate(
            value, np.nan, np.nan, len(x), "no interval: there is no variation to estimate it from"
        )
    margin = float(special.stdtrit(count - 1, 1 - TAIL) * error)
    return Estimate(value, value - margin, value + margin, len(x))


class Clusters(NamedTuple):
    """The independent units behind several means at once: the group, mean and weight of each."""

    group: Codes
    means: Floats
    sizes: Floats
    groups: int

    @classmethod
    def of(cls, values: Floats, weights: Floats, units: Codes, group: Codes, groups: int) -> "Clusters":
        cells, keys = pd.factorize(units * groups + group)
        sizes = np.bincount(cells, weights).astype(float)
        return cls(keys % max(groups, 1), np.bincount(cells, weights * values) / sizes, sizes, groups)

    @property
    def effective(self) -> Floats:
        """Kish's effective number of clusters in each group."""
        return (self._sum(self.sizes) ** 2 / np.maximum(self._sum(self.sizes**2), 1e-300)).round(9)

    def summary(self) -> tuple[Floats, Floats, Floats]:
        """Each group's number of clusters, its mean, and the standard error of that."""
        n, total = self._sum(np.ones(len(self.sizes))), self._sum(self.sizes)
        with np.errstate(divide="ignore", invalid="ignore"):
            centre = self._sum(self.sizes * self.means) / total
            # The jackknife, which unlike the usual sandwich does not shrink when one cluster is much the largest.
            shifts = self.sizes * (self.means - centre[self.group]) / (total[self.group] - self.sizes)
            return n, centre, np.where(n > 1, np.sqrt((n - 1) / n * self._sum(shifts**2)), np.nan)

    def limits(self, bounds: Bounds) -> tuple[Floats, Floats]:
        """Each group's 95% limits, allowing for one more cluster at either bound."""
        (least, most), centre = bounds, self.summary()[1]
        shares = np.clip((self.means - least) / (most - least), 0, 1)
        low, high = ((most - least) * self._lower_limit(part) for part in (shares, 1 - shares))
        return np.minimum(least + low, centre), np.maximum(most - high, centre)

    def _lower_limit(self, shares: Floats) -> Floats:
        """For a mean of shares: the beta that matches Dirichlet weights with one added zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            squares, total = self._sum(self.sizes**2), self._sum(self.sizes)
            added = squares / total
            centre = self._sum(self.sizes * shares) / (total + added)
            spread = self._sum((self.sizes * (shares - centre[self.group])) ** 2) + (added * centre) ** 2
            variance = spread / ((total + added) ** 2 + squares + added**2)
            strength = np.maximum(centre * (1 - centre) / variance - 1, 1e-6)
        return np.where(
            centre < 1e-12, 0, special.betaincinv(centre * strength, (1 - centre) * strength, TAIL)
        )

    def _sum(self, terms: Floats) -> Floats:
        return np.bincount(self.group, terms, self.groups).astype(float)


def t_test(estimate: Floats, error: Floats, df: Floats) -> dict[str, Floats]:
    """The 95% limits and two-sided p-value of estimates with these standard errors: `low, high, p`."""
    margin = special.stdtrit(df, 1 - TAIL) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(np.abs(estimate) < SAME, 0, np.abs(estimate) / error)
    p = np.where(np.isnan(margin), np.nan, 2 * special.stdtr(df, -t))
    return {"low": estimate - margin, "high": estimate + margin, "p": p}


def sign_guarded(p: Floats, difference: Floats, error: Floats, n: Floats) -> Floats:
    """Coarse scores can differ by one amount in each of a few cases by chance. There, use the sign test."""
    return np.where(error < 1e-6 * np.abs(difference), np.maximum(p, 0.5 ** (n - 1)), p)
