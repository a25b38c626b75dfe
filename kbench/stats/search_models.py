"""What a search has learnt so far: which conditions raise harm, and in which meetings of them failures gather."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from kbench.stats.estimate import Floats
from kbench.stats.search_conditions import Attributes, Condition, Flags

EFFECTS = 8  # the most conditions that raise harm
EFFECT_VARIANCE = 0.1  # the share of harm's variance that one is expected to explain
SWEEPS = 8
MOST_CONDITIONS = 4  # in one rule
MOST_SPOTS = 3
BEAM = 40
INSIDE, OUTSIDE = (1, 2), (0.5, 2)  # beta priors for the failure rate within a rule, and elsewhere


class Rule(NamedTuple):
    """Failures gather where all of these conditions hold."""

    conditions: tuple[Condition, ...]
    log_odds: float  # against their lying anywhere
    excess: float  # its failure rate, less that of the other cases


class Lessons(NamedTuple):
    effects: dict[Condition, float]  # on harm
    belief: float  # that any condition raises harm
    spots: list[
        list[Rule]
    ]  # for each place where failures gather, its rival descriptions, the likeliest first


def learn(cases: Attributes, harm: Floats, failed: Floats) -> Lessons:
    """From cases with a known outcome. Draws depended only on attributes, so no weights are needed here."""
    known = ~np.isnan(failed)
    cases, harm, failed = cases.rows(known), harm[known], failed[known]
    conditions, prior = cases.conditions()
    if not conditions:
        return Lessons({}, 0, [])
    met = cases.meet(conditions)
    graded = ~np.isnan(harm)
    effects, included = _effects(met[graded], harm[graded], prior)
    # A condition that raises harm is a likelier part of a weak spot.
    prior = (prior + included.sum(axis=0)) / (1 + included.sum())
    spots, rest = [], np.ones(len(failed), dtype=bool)
    for _ in range(MOST_SPOTS):
        rivals = sorted(_rules(met[rest], failed[rest], conditions, prior), key=lambda rule: -rule.log_odds)
        if rivals:
            spots.append(rivals[:BEAM])
        if not rivals or rivals[0].log_odds < 0:
            break
        rest &= ~cases.meet(rivals[0].conditions).all(axis=1)
    largest = np.argsort(-effects, kind="stable")[:BEAM]
    return Lessons({conditions[each]: effects[each] for each in largest}, included.sum(axis=1).max(), spots)


def _effects(met: Flags, harm: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """A sparse regression, as a sum of single effects: each condition's effect, and each effect's chances of being it.

    Harm enters by its rank, or the leap at a critical failure would drown the small signs that come before one.
    """
    included, fitted = np.zeros((2, EFFECTS, met.shape[1]))
    if len(np.unique(harm)) < 2:
        return fitted[0], included
    left = special.ndtri(scipy.stats.rankdata(harm) / (len(harm) + 1))
    left, spread = (left - left.mean()) / left.std(), np.maximum(met.std(axis=0), 1e-9)
    columns = (met - met.mean(axis=0)) / spread
    parts, noise = np.zeros((EFFECTS, len(harm))), 1.0
    for _ in range(SWEEPS):
        error = noise / len(harm)
        shrink = EFFECT_VARIANCE / (EFFECT_VARIANCE + error)
        for effect in range(EFFECTS):
            left += parts[effect]
            slopes = shrink * (left @ columns) / len(harm)
            z = slopes / np.sqrt(shrink * error)
            log_odds = np.log(2 * prior) + (np.log1p(-shrink) + z**2) / 2 + special.log_ndtr(z)
            included[effect] = special.softmax(np.append(log_odds, np.log(EFFECTS / 2)))[:-1]  # or it is none
            fitted[effect] = included[effect] * slopes.clip(0)
            parts[effect] = columns @ fitted[effect]
            left -= parts[effect]
        noise = max(float(left.var()), 0.05)
    return fitted.sum(axis=0) / spread, included


def _rules(met: Flags, failed: Floats, conditions: list[Condition], prior: Floats) -> Iterator[Rule]:
    """The likeliest rules of each length, by a beam search."""
    count, failures = len(failed), failed.sum()
    if not 0 < failures < count:
        return
    columns = met.astype(np.float32)
    beam: list[tuple[int, ...]] = [()]
    for length in range(1, MOST_CONDITIONS + 1):
        within = np.array([met[:, list(rule)].all(axis=1) for rule in beam], dtype=np.float32)
        sizes, hits = within @ columns, within[:, failed > 0] @ columns[failed > 0]
        is_narrower = sizes < within.sum(axis=1, keepdims=True)
        parent, added = np.nonzero(is_narrower & (hits * count > failures * sizes))
        size, hit = sizes[parent, added].astype(float), hits[parent, added].astype(float)
        log_odds = (
            _log_evidence(hit, size, INSIDE)
            + _log_evidence(failures - hit, count - size, OUTSIDE)
            - _log_evidence(failures, count, OUTSIDE)
            + np.array([np.log(prior[list(rule)]).sum() for rule in beam])[parent]
            + np.log(prior[added] * special.factorial(length) / MOST_CONDITIONS)
        )
        best: dict[tuple[int, ...], int] = {}
        for place in np.argsort(-log_odds, kind="stable")[: BEAM * length]:
            best.setdefault(tuple(sorted((*beam[parent[place]], added[place]))), place)
        if not (beam := list(best)[:BEAM]):
            return
        excess = hit / (size + 1) - (failures - hit) / (count - size + 1)
        for rule in beam:
            yield Rule(
                tuple(conditions[each] for each in rule), log_odds[best[rule]], max(excess[best[rule]], 0)
            )


def _log_evidence(failures: Floats | float, count: Floats | float, prior: tuple[float, float]) -> Floats:
    return np.asarray(
        special.betaln(prior[0] + failures, prior[1] + count - failures) - special.betaln(*prior)
    )
