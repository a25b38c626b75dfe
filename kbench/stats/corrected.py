"""The mean that clinicians would have given, from a judge on everything and clinicians on a sample."""

import numpy as np
from scipy import special

from kbench.stats.estimate import (
    TAIL,
    Column,
    Estimate,
    Floats,
    check_bounds,
    cluster_codes,
    cluster_sums,
    numbers,
    sampling_weights,
    undefined,
)

FEWEST_RATED = 30  # for an interval, when nothing says how bad an unseen rating could be
FEWEST_RATED_WITHIN_BOUNDS = 10
SEES_RARE_FAILURES = 100  # rated units, which hold a failure of a 3% kind 19 times in 20
SHORT_SCALE = 11  # ratings with this few distinct values show their own bounds


def corrected_mean(
    judge: Column,
    clinician: Column,
    *,
    probabilities: Column | None = None,
    clusters: Column | None = None,
    bounds: tuple[float, float] | None = None,
    seed: int = 0,
) -> Estimate:
    """What clinicians' mean would be over all units: prediction-powered inference with power tuning.

    `judge` and `clinician` have one entry for each unit, and `clinician` is NaN where unrated. The rated
    units, which `n` counts, must be a random sample, with `probabilities` of being drawn where those differ.
    The judge may be biased: a poor one only widens the interval, toward that of the clinicians alone.

    The interval is for the population of units, or of `clusters`. Give `bounds` (least, most possible) where
    scores crowd one end: it then allows for a rare failure that the sample missed, and needs 10 rated units
    where it otherwise needs 30. With fewer, the limits are NaN and `note` says that there are too few.
    Nothing here is random, so `seed` changes nothing.
    """
    predicted, given = numbers(judge, "judge"), numbers(clinician, "clinician")
    if len(predicted) != len(given):
        raise ValueError(
            f"judge has {len(predicted)} entries and clinician {len(given)}; use NaN where unrated"
        )
    rated, judged = ~np.isnan(given), ~np.isnan(predicted)
    codes, weights = (
        cluster_codes(clusters, np.ones(len(given), dtype=bool)),
        sampling_weights(probabilities, rated),
    )
    y = given[rated]
    check_bounds(y, bounds)
    if not len(y):
        return undefined(0, "too few: no unit was rated")
    weights = weights / weights.sum()
    # Any prediction keeps the estimate valid, so a unit that the judge missed takes the judge's mean.
    f = np.where(judged, predicted - (predicted[judged].mean() if judged.any() else 0), 0)
    trust, leverage = _trust(f[rated], y, weights, f.std())
    value = float(weights @ (y - trust * f[rated]))

    notes = [] if judged.all() else [f"the judge has no score for {(~judged).sum()} of {len(judged)} units"]
    if probabilities is not None and (never := (numbers(probabilities, "probabilities") == 0).sum()):
        notes.append(f"{never} units could not be sampled, and only the judge speaks for them")
    shares = np.bincount(codes[rated], weights=weights)
    count, effective = int((shares > 0).sum()), 1 / (shares**2).sum()
    needed = FEWEST_RATED if bounds is None else FEWEST_RATED_WITHIN_BOUNDS
    if bounds is not None:
        value = float(np.clip(value, *bounds))
    if count < needed or effective < needed / 2:
        worth = f", worth {effective:.0f} after weighting" if count >= needed else ""
        notes.insert(0, f"too few rated for an interval: {count} independent{worth}, of the {needed} needed")
        return Estimate(value, np.nan, np.nan, len(y), "; ".join(notes))
    if bounds is None and np.ptp(np.r_[predicted[judged], y]) == 0:
        notes.insert(0, "too few distinct ratings for an interval: every one is the same, so give bounds")
        return Estimate(value, np.nan, np.nan, len(y), "; ".join(notes))

    # What each unit adds to the error: through the judge's own mean, and through the correction to it.
    influence = trust * f / len(f)
    unrated = 1 - len(y) / len(f)
    influence[rated] += weights * (y - trust * f[rated] - value) / (1 - unrated * np.minimum(leverage, 0.9))
    influence = cluster_sums(influence[:, None], codes)
    variance, skew = (influence**2).sum() * count / (count - 1), (influence**3).sum()
    extent = bounds or _implied_bounds(predicted[judged], y, value, effective)
    low = value - reach(variance, -skew, max(value - extent[0], 0), effective)
    high = value + reach(variance, skew, max(extent[1] - value, 0), effective)
    if bounds is not None:
        low, high = max(low, bounds[0]), min(high, bounds[1])
    return Estimate(value, float(low), float(high), len(y), "; ".join(notes))


def reach(variance: float, skew: float, room: float, rated: float) -> float:
    """How far a 95% limit lies from a mean of `rated` units, on the side where the scale leaves `room`.

    A t limit, with one more unit imagined at the end of the scale, and pushed out where the errors lean
    that way (`skew` is their third moment) by the Cornish–Fisher term for a studentised mean.
    """
    unseen = room / (rated + 1)
    spread = np.sqrt(variance + unseen**2)
    if spread < 1e-100:
        return 0.0
    lean = max(skew + unseen**3, 0) / spread**3
    return float(
        spread * (special.stdtrit(rated - 2, 1 - TAIL) + lean * (2 * special.ndtri(TAIL) ** 2 + 1) / 6)
    )


def _implied_bounds(predicted: Floats, given: Floats, value: float, rated: float) -> tuple[float, float]:
    """Where a rating that the sample missed might lie, when nobody has said.

    Scores that crowd the top may fall to zero, and those that crowd the bottom may rise to the highest seen.
    The smaller the sample, the less crowding it takes. Evenly spread scores need no such allowance.
    """
    levels = np.unique(np.r_[predicted, given])
    short = len(levels) <= SHORT_SCALE
    skews = [float((((x - x.mean()) / x.std()) ** 3).mean()) for x in (predicted, given) if len(set(x)) > 1]
    crowded = np.clip((rated / 80) ** 2, 0.75, 3)
    # A small sample that missed the failures shows no skew at all, only a mean near 1 or near 100.
    near_ceiling = rated < SEES_RARE_FAILURES and any(
        0.85 * top < value and levels[-1] <= 1.1 * top for top in (1, 100)
    )
    falls = near_ceiling or not np.ptp(given) or min(skews) < -crowded
    rises = not np.ptp(given) or max(skews) > crowded
    least = min(levels[0], 0) if falls else levels[0] if short else value
    return least, levels[-1] if short or rises else value


def _trust(f: Floats, y: Floats, weights: Floats, spread: float) -> tuple[float, Floats]:
    """The multiple of the judge's score that leaves the least variance, and each unit's pull on that fit."""
    if np.ptp(f) <= 1e-9 * spread:
        return 0.0, weights
    f, y = f - weights @ f, y - weights @ y
    variance = weights @ f**2
    # Above 1 only for a judge that uses a narrower range than clinicians do.
    most = max(1.0, float(np.sqrt(weights @ y**2)) / spread)
    return float(np.clip(weights @ (f * y) / variance, 0, most)), weights * (1 + f**2 / variance)
