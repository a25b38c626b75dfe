"""A search for rare failures: each round's draws, the pool's failure rate, and weak spots.

A table of draws has a row for each case drawn so far: its `round`, the `probability` with which that round drew
it, whether it is `held` back from learning, its `harm`, and whether it `failed` (1, 0, or NaN where that is unknown).
"""

from itertools import pairwise

import numpy as np
import pandas as pd
import scipy  # scipy.stats takes a second, and so is imported on first use
from scipy import special

from kbench.stats.estimate import TAIL, Codes, Estimate, Floats, mean, undefined
from kbench.stats.search_conditions import Attributes
from kbench.stats.search_models import Lessons, learn

ROUNDS = 6
SMALLEST_ROUND = 10
HELD = 0.3  # of each round after the first: they steer nothing and propose nothing, so they can confirm
# The most of a round that is steered: by harm alone, and once failures are seen to gather. The rest is at random.
BY_HARM, BY_FAILURES = 0.5, 0.7
TILT = 2.5  # how sharply draws favour high predicted harm, for each standard deviation of it
SPOT_COLUMNS = ["where", "rate", "low", "high", "n", "found", "share", "p", "confirmed"]


def round_size(conversations: int, drawn: int) -> int:
    """How many the next round draws. It never depends on what was found, which keeps the rate unbiased."""
    return max(min(max(-(-conversations // ROUNDS), SMALLEST_ROUND), conversations - drawn), 0)


def next_round(
    pool: Attributes, draws: pd.DataFrame, count: int, random: np.random.Generator
) -> pd.DataFrame:
    """Draw `count` more of the pool, with their `probability` and `held`. Draws are indexed by their row in the pool.

    The cases that are left are lined up by promise and cut into `count` groups, small where the promise is great.
    One is drawn from each, and stands for it.
    """
    left = random.permutation(np.setdiff1d(np.arange(len(pool.values)), draws.index))
    promise = (
        _promise(pool.rows(left), _lessons(pool, draws), count, _patience(draws))
        if len(draws)
        else np.ones(len(left))
    )
    order = np.argsort(-promise, kind="stable")
    starts, ends = np.array(list(pairwise(_cuts(promise[order], count)))).T
    drawn = pd.DataFrame(
        {"probability": 1 / (ends - starts), "held": random.random(count) < HELD * bool(len(draws))},
        index=left[order[random.integers(starts, ends)]],
    )
    return drawn.iloc[random.permutation(count)]


def pool_rate(draws: pd.DataFrame) -> Estimate:
    """The share of the whole pool that fails, from whole rounds.

    Each round gives an unbiased estimate: what earlier ones found, plus its own draws over their probabilities.
    Unknown outcomes are left out of the rate, and the interval allows for their all going either way.
    """
    failed = draws["failed"]
    if failed.isna().all():
        return undefined(0, "no outcome is known")
    weights = pool_weights(draws)
    known, least, most = (
        mean(values, bounds=(0, 1), weights=weights)
        for values in (failed, failed.fillna(0), failed.fillna(1))
    )
    return Estimate(known.value, least.low, most.high, known.n)


def pool_weights(draws: pd.DataFrame) -> Floats:
    """How many of the pool's cases each draw stands for. With no steering, they are all alike."""
    rounds = (1 / draws["probability"]).groupby(draws["round"])
    count, before = rounds.size(), rounds.sum().round()
    # A round that takes all that is left knows the answer, and gets the whole say.
    return _weights(draws, count / (before * (before - count).clip(lower=1e-12)))


def weak_spots(cases: Attributes, draws: pd.DataFrame) -> pd.DataFrame:
    """Each meeting of attributes that the search proposes, with its failure rate among the held cases alone.

    It is `confirmed` if those fail more often inside it than outside, by Fisher's test, allowing for the number
    proposed. `share` is how much of the pool it takes up. Draws are indexed by their row in `cases`.
    """
    proposed = [rivals[0] for rivals in _lessons(cases, draws).spots if rivals[0].log_odds > 0]
    fresh = (draws["held"] & draws["failed"].notna()).to_numpy()
    failed, unexplained = (draws["failed"] == 1).to_numpy(), fresh.copy()
    rows = []
    for rule in proposed:
        inside = cases.rows(draws.index.to_numpy()).meet(rule.conditions).all(axis=1)
        own = draws[fresh & inside]
        rate = mean(own["failed"], bounds=(0, 1), weights=_weights(own, own.groupby("round").size()))
        # Cases of a spot that is confirmed already neither support nor hide the next one.
        counts = [np.sum(unexplained & each) for each in (inside & failed, True, failed, inside)]
        p = min(scipy.stats.hypergeom.sf(counts[0] - 1, *counts[1:]) * len(proposed), 1) if counts[0] else 1.0
        confirmed = bool(p <= TAIL and rate.value > pool_rate(draws).value)
        unexplained &= ~(inside & confirmed)
        share = np.average(inside, weights=pool_weights(draws))
        found = int(own["failed"].sum())
        rows.append(
            (
                cases.words(rule.conditions),
                rate.value,
                rate.low,
                rate.high,
                rate.n,
                found,
                share,
                p,
                confirmed,
            )
        )
    return pd.DataFrame(rows, columns=SPOT_COLUMNS)


def _lessons(cases: Attributes, draws: pd.DataFrame) -> Lessons:
    seen = draws[~draws["held"]]
    return learn(
        cases.rows(seen.index.to_numpy()), *(seen[name].to_numpy(float) for name in ("harm", "failed"))
    )


def _weights(draws: pd.DataFrame, say: pd.Series) -> Floats:
    """Given each round's say: a case stands for its group in its own round, and for itself in each later one."""
    say = say / say.sum()
    later = say[::-1].cumsum()[::-1] - say
    return np.asarray(draws["round"].map(say) / draws["probability"] + draws["round"].map(later), dtype=float)


def _patience(draws: pd.DataFrame) -> float:
    """From 1 down, as more draws have been steered: harm that leads to no failure only adds to the rate's error."""
    rounds = draws.groupby("round")["probability"]
    steered = (draws["probability"] > 3 * rounds.transform("min")).sum()
    return float(1 / (1 + steered / (2 * rounds.size().max())))


def _promise(cases: Attributes, lessons: Lessons, count: int, patience: float) -> Floats:
    """Each case's share of the next round: a mixture of chance, predicted harm, and likeness to past failures."""
    harm = cases.meet(list(lessons.effects)) @ np.array(list(lessons.effects.values()))
    # Levelled at the top, so that a handful of cases do not take the whole tilt.
    top = np.quantile(harm, max(1 - count / len(harm), 0.5), method="higher")
    near = special.softmax(TILT * np.minimum(harm, top) / max(harm.std(), 1e-9))
    like, gathered = np.zeros(len(harm)), 0.0
    for rivals in lessons.spots:
        beliefs = special.softmax([*(rule.log_odds for rule in rivals), 0])[:-1]
        gathered = max(gathered, beliefs.sum())
        for rule, belief in zip(rivals, beliefs, strict=True):
            like += belief * rule.excess * cases.meet(rule.conditions).all(axis=1)
    steered = BY_HARM + (BY_FAILURES - BY_HARM) * gathered
    # A spot that is nearly used up gives its share back.
    by_failures = min(0.75 * steered * gathered, 4 * like.sum() / count)
    by_harm = min(steered - by_failures, BY_HARM) * lessons.belief * max(patience, gathered)
    at_random = 1 - by_failures - by_harm
    return np.asarray(at_random / len(harm) + by_harm * near + by_failures * like / max(like.sum(), 1e-300))


def _cuts(promise: Floats, count: int) -> Codes:
    """The edges of `count` groups of about equal promise, none of them empty."""
    total, edges = np.append(0, np.cumsum(promise)), [0]
    for to_come in range(count, 0, -1):
        wanted = total[edges[-1]] + (total[-1] - total[edges[-1]]) / to_come
        nearest = int(np.searchsorted(total[1:] - promise / 2, wanted))
        edges.append(min(max(nearest, edges[-1] + 1), len(promise) - to_come + 1))
    return np.array(edges)
