"""What a few hours on the critical items can settle: is the judge good at them, and how often do they fail?"""

from dataclasses import asdict

import numpy as np
import pandas as pd

from kbench import stats
from kbench.analysis.agreement.judges import verdicts
from kbench.analysis.agreement.measures import design
from kbench.analysis.agreement.pairs import (
    Pairs,
    changed_since_drawn,
    correcting,
    fails,
    fill_probabilities,
    sampled,
)
from kbench.analysis.chances import chance_of_rating, judge_sample, within_reach
from kbench.analysis.frame import frame
from kbench.analysis.scores import case_mean
from kbench.stats.corrected import FEWEST_RATED_WITHIN_BOUNDS
from kbench.stats.planning import GOOD_KAPPA, POOR_KAPPA
from kbench.tables import Tables

KAPPA, BESIDE_ONE = "kappa", "kappa minus a clinician's"
EVERY_TARGET = "all targets"
# By whether the interval lies above POOR_KAPPA, and whether it lies below GOOD_KAPPA.
_VERDICTS = {
    (True, False): "better than poor",
    (False, True): "short of good",
    (True, True): "between poor and good",
    (False, False): "undecided",
}


def critical_agreement(pairs: Pairs, *, seed: int = 0) -> pd.DataFrame:
    """Kappa on whether a critical item failed, pooled over those items, and the same beside one more clinician.

    Failed stands against every other answer. Over all answers, a judge that caught no failure could reach a high
    kappa just by knowing where an item does not apply. `verdict` says whether the interval rules out a poor judge
    (0.4) or a good one (0.8), and on the second row is that of `like_for_like`.
    """
    columns = ["measure", "value", "low", "high", "verdict", "n", "conversations", "failures", "note"]
    units = pairs.shared[pairs.shared["critical"].notna()]
    if units.empty:
        return pd.DataFrame(columns=columns)
    judge, theirs = (fails(units, units[side]).astype(float) for side in ("judge", "consensus"))
    kappa = stats.cohen_kappa(judge, theirs, seed=seed, **design(units))
    verdict = _VERDICTS[kappa.low > POOR_KAPPA, kappa.high < GOOD_KAPPA]

    def counts(rows: pd.DataFrame) -> dict[str, int]:
        return {"conversations": rows["conversation"].nunique(), "failures": int(theirs[rows.index].sum())}

    table = pd.DataFrame([{"measure": KAPPA, **asdict(kappa), "verdict": verdict, **counts(units)}])
    others = pairs.others.loc[units.index]
    if len(twice := units[others.count(axis=1) >= 2]):
        each = others.apply(lambda steps: fails(units, steps).astype(float).where(steps.notna()))
        alike = stats.like_for_like(judge, each, seed=seed, **design(units)).query("measure == 'kappa'")
        alike = alike.assign(
            measure=BESIDE_ONE, value=alike["difference"], verdict=verdicts(alike), **counts(twice)
        )
        table = pd.concat([table, alike], ignore_index=True)
    return table[columns]


def corrected_critical_rate(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """The share of conversations in which the `reference` would find a critical failure: in all, and by target.

    The judge's own `critical_rate` is corrected as in `corrected_leaderboard`, by the `rated` conversations: those
    in which one of them answered every critical item. No other item bears on it. Until there is one, the table is
    empty, and with too few the corrected rate is NaN.
    """
    columns = ["target", "n", "rated", "critical_rate", "corrected", "low", "high", "note", "reference"]
    rater = run.pick_rater(rater)
    reference, labels = correcting(run, rater)
    if not labels:
        return pd.DataFrame(columns=columns)
    theirs = pd.concat(frame(run, label, set=None) for label in labels)
    given = theirs[~theirs["critical_unknown"]].groupby("conversation")["critical"].mean().dropna()
    own = frame(run, rater).query("status == 'complete'")
    table = sampled(run, own["conversation"], by=labels).merge(own[["conversation", "critical"]])
    table["given"] = table["conversation"].map(given)
    table["probability"] = table["conversation"].map(chance_of_rating(run, given.index, by=labels))
    if changed_since_drawn(run, table, rater):
        table.loc[table["part"] == "tune", "given"] = np.nan
    if table["given"].isna().all():
        return pd.DataFrame(columns=columns)

    own_rates = case_mean(table, "critical")
    # A sample of some targets says nothing of the others.
    reach = within_reach(run) if judge_sample(run, labels) is None else set()
    reached = (table["conversation"].isin(reach) | table["given"].notna()).groupby(table["target"]).any()
    groups = [(EVERY_TARGET, table, table["critical"].mean())] if len(reached) > 1 and reached.all() else []
    groups += [(str(name), rows, own_rates.get(name)) for name, rows in table.groupby("target", sort=False)]
    found = []
    for name, rows, rate in groups:
        rated, drawn = rows["given"].notna(), rows["probability"] > 0
        notes: list[str] = []
        if (rated & drawn).sum() >= FEWEST_RATED_WITHIN_BOUNDS and (outside := (rated & ~drawn).sum()):
            notes.append(f"Rated outside the random sample, and left out: {outside}.")
            rated &= drawn
        chances = fill_probabilities(rows["probability"].where(drawn)[rated], notes).combine_first(
            rows["probability"]
        )
        share = stats.corrected_mean(
            rows["critical"],
            rows["given"].where(rated),
            probabilities=chances,
            clusters=rows["cluster"],
            bounds=(0, 1),
        )
        value = np.nan if np.isnan(share.low) else share.value
        note = " ".join([*notes, share.note.replace("unit", "conversation")]).strip()
        found.append((name, len(rows), share.n, rate, value, share.low, share.high, note, reference))
    return pd.DataFrame(found, columns=columns)
