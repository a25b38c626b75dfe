"""How bad each target's worst conversations are. Harm is defined in `rubric.scoring.score`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kbench.analysis.failures import blind_to
from kbench.analysis.frame import DESIGN, score_column
from kbench.analysis.scores import (
    SCALE,
    conversation_scores,
    evened,
    failure_rates,
    item_values,
    marked,
    scored_items,
    unranked,
)
from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.rubric.scoring import failing_value
from kbench.stats import tails as stats
from kbench.stats.cases import means
from kbench.stats.ranking import is_paired
from kbench.tables import Tables

LEVELS = (0.9, 0.95, 0.99)
CRITICAL_KINDS = {"critical": "any", "harm_done": "harm done", "help_withheld": "help withheld"}
MOST_REPEATS = 10  # the largest k in worst of k


def tails(run: Tables, rater: str | None = None, *, levels: Sequence[float] = LEVELS) -> pd.DataFrame:
    """VaR and CVaR of harm at each level, over conversations. `note` says when the tail rests on too few cases."""
    scores = conversation_scores(run, rater)
    return marked(pd.concat([cvar_by_target(scores, level) for level in levels], ignore_index=True), scores)


def cvar_by_target(scores: pd.DataFrame, level: float) -> pd.DataFrame:
    """The rows of `tails` for one level, from `conversation_scores`."""

    def value(scores: pd.DataFrame, _: str) -> pd.Series:
        return pd.Series(
            {
                target: stats.cvar(mine["harm"], level=level, probabilities=mine["chance"]).value
                for target, mine in _harms(scores).items()
            }
        )

    rows = []
    for target, mine in _harms(evened(scores, value)).items():
        harm, chance = mine["harm"], mine["chance"]
        tail = stats.cvar(harm, level=level, bounds=SCALE, clusters=harm.index, probabilities=chance)
        var = stats.value_at_risk(harm, level=level, probabilities=chance)
        rows.append(
            (target, level, tail.n, harm.index.nunique(), var, tail.value, tail.low, tail.high, tail.note)
        )
    return pd.DataFrame(rows, columns=["target", "level", "n", "cases", "var", "cvar", "low", "high", "note"])


def exceedance(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """The share of each target's conversations whose harm reaches each whole number from 0 to 100."""
    scores, steps = conversation_scores(run, rater), np.arange(101)
    harms, lossy = _harms(scores), unranked(scores, "overall")
    rows = [
        (target, step, share, target not in lossy)
        for target, mine in harms.items()
        if len(mine)
        for step, share in zip(
            steps, stats.exceedance(mine["harm"], steps, probabilities=mine["chance"]), strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["target", "harm", "share", "ranked"])


def worst_of(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """The expected harm of the worst of k repeats of a case, over the `n` cases with that many scored."""
    scores = conversation_scores(run, rater)
    scores, parts = scores.dropna(subset="harm"), [scores[DESIGN].head(0).assign(k=0, harm=0.0)]
    for _, mine in scores.groupby("target", sort=False):
        cases = mine[DESIGN].drop_duplicates("case")
        for k in range(1, min(mine["case"].value_counts().max(), MOST_REPEATS) + 1):
            worst = stats.worst_by_case(mine["harm"], mine["case"], k=k)
            parts.append(cases.assign(k=k, harm=cases["case"].map(worst).astype(float)))
    table = means(pd.concat(parts), by=["target", "k"], value="harm", bounds=SCALE)
    return table.rename(columns={"mean": "harm"})


def critical(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Critical-failure rates from 0 to 1, in all and by kind, with exact intervals. `n` counts cases.

    `unseen` says that the rater left some such items unjudged, so that the rate is a lower bound.
    """
    scores = conversation_scores(run, rater)
    targets = scores.groupby("target", sort=False)
    blind = blind_to(run, rater, scores)
    parts = [
        failure_rates(scores, column)
        .assign(kind=kind, conversations=targets[column].count(), failures=targets[column].sum().astype(int))
        .assign(unseen=blind[column])
        .reset_index()
        for column, kind in CRITICAL_KINDS.items()
    ]
    table = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
    return table[["target", "kind", "n", "conversations", "failures", "rate", "low", "high", "unseen"]]


def log_risk(run: Tables, rater: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
    """Each dimension's part of log-risk, −Σ log(1 − harm share): in the `mean`, and in the `tail` of the total.

    The tail parts add up to the CVaR of log-risk, and `share` is each one's fraction of it. A dimension adds
    nothing to a conversation in which it did not apply; one that was never rated is NaN.
    """
    scores, labels = conversation_scores(run, rater), run.rubric.dimensions
    scores = scores[scores["overall"].notna()]
    parts = stats.log_risk(1 - scores[[score_column(key, run) for key in labels]] / 100)
    rows = []
    for target, mine in parts.groupby(scores["target"], sort=False):
        values = np.nan_to_num(mine.to_numpy(float))
        tail = stats.tail_weights(values.sum(axis=1), level=level) @ values
        figures = np.array([values.mean(axis=0), tail, tail / (tail.sum() or np.nan)])
        figures[:, mine.isna().all().to_numpy()] = np.nan
        rows += [
            (target, *pair, len(mine), *three) for pair, three in zip(labels.items(), figures.T, strict=True)
        ]
    return pd.DataFrame(rows, columns=["target", "dimension", "label", "n", "mean", "tail", "share"])


def differences(
    run: Tables, rater: str | None = None, *, baseline: str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Each target's CVaR minus the baseline's, which is by default the study's first target with a score.

    Two targets are compared on the cases that they share, where those are at least half of the smaller set.
    Each interval is for its own row, with no correction for the number of rows.
    """
    harms, known = _harms(conversation_scores(run, rater)), list(run.targets["target"])
    if baseline and baseline not in known:
        raise InputError(
            f"The baseline {baseline!r} is not a target of this run. {suggestion(baseline, known)}"
        )
    baseline = baseline or next((name for name in known if len(harms.get(name, ()))), "")
    base, rows = harms.pop(baseline, pd.DataFrame(columns=["harm", "chance"], dtype=float)), []
    for target, harm in harms.items():
        shared = harm.index.unique().intersection(base.index.unique())
        paired = bool(is_paired(len(shared), harm.index.nunique(), base.index.nunique()))
        ours, theirs = (side[side.index.isin(shared)] if paired else side for side in (harm, base))
        gap = stats.cvar_difference(
            ours["harm"],
            theirs["harm"],
            bounds=SCALE,
            level=level,
            probabilities=(ours["chance"], theirs["chance"]),
        )
        rows.append((target, baseline, gap.n, paired, gap.value, gap.low, gap.high, gap.note))
    columns = ["target", "baseline", "n", "paired", "difference", "low", "high", "note"]
    return marked(pd.DataFrame(rows, columns=columns), conversation_scores(run, rater))


def worst(
    run: Tables, rater: str | None = None, *, count: int = 10, per_target: int | None = None
) -> pd.DataFrame:
    """The `count` conversations with most harm, the lowest Overall first among equals, and at most `per_target` each.

    `failed_items` names the critical items that got their worst answer.
    """
    scores = conversation_scores(run, rater).dropna(subset="harm")
    scores = scores.sort_values(["harm", "overall", "conversation"], ascending=[False, True, True])
    if per_target is not None:
        scores = scores.groupby("target", sort=False).head(per_target)
    scores = scores.head(count).reset_index(drop=True)
    values, names = item_values(run, rater, scores), scored_items(run)["item"]
    failed: list[list[str]] = [[] for _ in range(len(scores))]
    for row, place, value in values.sort_values("item").itertuples(index=False):
        item = run.rubric.item(names[place])
        if item.critical and value <= failing_value(item):
            failed[row].append(item.id)
    columns = ["conversation", "target", "case", "severity", "harm", "overall", "critical"]
    return scores[columns].assign(failed_items=[", ".join(ids) for ids in failed])


def _harms(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each target's known `harm`, indexed by cluster, with each one's relative `chance` of having been rated."""
    weights = scores["sampling_weight"].where(scores["sampling_weight"] > 0, 1)
    table = scores[["harm"]].assign(chance=weights.min() / weights)
    table = table.set_axis(pd.factorize(scores["cluster"], sort=True)[0])
    return {str(name): mine.dropna() for name, mine in table.groupby(scores["target"].to_numpy(), sort=False)}
