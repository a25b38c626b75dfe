"""The leaderboard, and which of its differences are real."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kbench import stats
from kbench.analysis.failures import blind_to
from kbench.analysis.scores import (
    SCALE,
    at_worst,
    case_mean,
    check_measure,
    comparable,
    conversation_scores,
    evened,
    failure_rates,
    marked,
    rankable,
    unranked,
    views,
    with_missing_at,
)
from kbench.analysis.tails import cvar_by_target
from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.hashing import content_hash
from kbench.parameters import listed
from kbench.rubric.scoring import KINDS
from kbench.stats import ranking
from kbench.stats.estimate import SAME
from kbench.stats.strata import SMALLEST_GROUP
from kbench.tables import Tables

_UNPREFIXED = {
    f"overall_{name}": name for name in ("n", "rank", "rank_low", "rank_high", "clear", "unranked")
}
FACTORS = ("prompt", "reasoning")
DIFFERENCES = (1, 2, 3, 5, 10)  # in points, for planning a study


def leaderboard(run: Tables, rater: str | None = None, *, private: bool = False) -> pd.DataFrame:
    """One row for every target, the best Overall first, whether or not anything of it was scored.

    Safety and Risk have the same columns as Overall, after their names: `safety`, `safety_rank` and so on.
    `n` counts independent cases. `rank_low` to `rank_high` are the ranks that the data allow, for all targets at
    once; they follow `overall_adjusted`, the score had a target been scored on every case. `clear` says that it
    beats every other ranked target even if rare collapses or its lost conversations go against it, and that no
    patient or judge of the run puts another first. A target that lost most of its conversations has no rank, and
    `note` says so.

    Rates run from 0 to 1, and `cvar95` is the mean harm of the worst 5% of conversations. `overall_worst` and
    `overall_best` are the score had every lost conversation scored 0, or 100, and `critical_worst` and
    `critical_best` likewise. `undrawn` counts conversations in which a risk of the person's was never drawn out.
    `critical_unseen`, `harm_done_unseen` and `help_withheld_unseen` say that the rater left some such items unjudged.
    The rate is then a lower bound, and that of a kind is NaN in place of 0.
    Where a run has both shipped and private vignettes, `private=True` gives the table of the private ones.
    """
    return run.remembered(_leaderboard, run.pick_rater(rater), private)


def _leaderboard(run: Tables, rater: str, private: bool) -> pd.DataFrame:
    scores = conversation_scores(run, rater, private=private)
    targets = run.targets.set_index("target")
    order = pd.Index(list(dict.fromkeys([*scores["target"].unique(), *targets.index])), name="target")
    tails = cvar_by_target(scores, 0.95).set_index("target")[["cvar", "low", "high", "note"]]
    blind = blind_to(run, rater, scores).reindex(order, fill_value=False)
    parts: list[pd.DataFrame | pd.Series] = [
        _ranked(scores, "overall").rename(columns=_UNPREFIXED),
        _ranked(scores, "risk"),
        _ranked(scores, "safety"),
        failure_rates(scores, "critical").add_prefix("critical_"),
        *(failure_rates(scores, kind)["rate"].rename(f"{kind}_rate") for kind in KINDS),
        tails.set_axis(["cvar95", "cvar95_low", "cvar95_high", "tail_note"], axis=1),
        _counts(scores),
        *(
            case_mean(with_missing_at(scores, value, filler), value).rename(f"{value}_{name}")
            for value in ("overall", "risk", "safety")
            for name, filler in zip(("worst", "best"), SCALE, strict=True)
        ),
        *(
            case_mean(scores.fillna({"critical": filler}), "critical").rename(f"critical_{name}")
            for name, filler in {"worst": 1, "best": 0}.items()
        ),
        scores[scores["overall"].notna()].groupby("target")["coverage"].mean(),
    ]
    table = pd.concat([part.reindex(order) for part in parts], axis=1)
    counts = ["n", "risk_n", "safety_n", "critical_n", *_counts(scores.head(0))]
    table[counts] = table[counts].fillna(0).astype(int)
    notes = ["tail_note", "unranked", "risk_unranked", "safety_unranked"]
    table[notes] = table[notes].fillna("")
    for claim, value in {"clear": "overall", "risk_clear": "risk", "safety_clear": "safety"}.items():
        leaders = order[table[claim].eq(True)]
        table[claim] = order.isin(
            [name for name in leaders if _never_behind(run, rater, private, name, value)]
        )
    for kind in KINDS:
        table[f"{kind}_rate"] = table[f"{kind}_rate"].mask(blind[kind] & (table[f"{kind}_rate"] == 0))
    table = table.join(blind.add_suffix("_unseen"))
    table["partial"] = order.isin(scores.loc[scores["partial"], "target"])
    table["rater"] = rater
    table["kind"] = targets["kind"]
    sources = scores.drop_duplicates(["target", "source"]).groupby("target")["source"].agg(", ".join)
    table["cases"] = sources.reindex(order, fill_value="")
    table["note"] = [_note(row) for _, row in table.iterrows()]
    return table.reset_index()


def from_average(run: Tables, rater: str | None = None, *, value: str = "overall") -> pd.DataFrame:
    """Each target's distance from the average target, with an interval paired on the case."""
    scores = evened(conversation_scores(run, rater))
    return marked(ranking.from_average(scores, value=check_measure(run, value)), scores)


def differences(run: Tables, rater: str | None = None, *, value: str = "overall") -> pd.DataFrame:
    """Every pair of targets, and whether the data separate them. See `stats.differences`."""
    scores = evened(conversation_scores(run, rater))
    return marked(ranking.differences(scores, value=check_measure(run, value), bounds=SCALE), scores)


def ranked_pairs(run: Tables, rater: str | None, value: str, *, private: bool = False) -> pd.DataFrame:
    """The comparisons behind the leaderboard's ranks on one score, by which some targets can be ranked apart."""
    scores = rankable(evened(conversation_scores(run, rater, private=private)), value)
    return ranking.differences(scores, value=value).dropna(subset="difference")


def breakdown(
    run: Tables, by: str | Sequence[str], rater: str | None = None, *, value: str = "overall"
) -> pd.DataFrame:
    """Each target's score and rank at each level of any columns of `run.frame()`, such as "severity" or "patient".

    `comparable` is false where a target lacks a score for many of the cases on which others have one.
    """
    scores, column = conversation_scores(run, rater), check_measure(run, value)
    factors = listed(by, scores.columns)
    for name in factors or [""]:
        if name not in scores or name == "target":
            raise InputError(f"There is no factor {name!r}. {suggestion(name, list(scores.columns[2:]))}")
    columns = [
        f"{name}_of_case" if f"{name}_of_case" in scores else name for name in factors
    ]  # the user's own first
    levels = dict(iter(scores.groupby(columns))) or {(None,) * len(factors): scores.head(0)}
    tables = {
        level: standing(rows, column).assign(comparable=comparable(rows, column))
        for level, rows in levels.items()
    }
    return marked(pd.concat(tables, names=factors).reset_index(), scores)


def effects(run: Tables, rater: str | None = None, *, value: str = "overall") -> pd.DataFrame:
    """The paired effect of each prompt and reasoning level on one base model, the other factor held fixed.

    The baseline is the level that the study lists first. `p_adjusted` is Holm's, over all rows. `note` warns where
    the two targets also differ in something else, such as temperature.
    """
    targets = run.targets.dropna(subset=["base_model", *FACTORS])
    varied = ("system_prompt", "reasoning_effort")
    settings = [{key: x for key, x in each.items() if key not in varied} for each in targets["identity"]]
    targets = targets.assign(settings=[content_hash(each) for each in settings])
    rows = []
    for factor, held in (FACTORS, FACTORS[::-1]):
        for _, family in targets.groupby(["base_model", held], sort=False):
            first, *others = family.to_dict("records")
            rows += [
                (
                    factor,
                    first["base_model"],
                    other[factor],
                    first[factor],
                    other["target"],
                    first["target"],
                    "" if other["settings"] == first["settings"] else "other settings differ too",
                )
                for other in others
                if other[factor] != first[factor]
            ]
    wanted = pd.DataFrame(
        rows, columns=["factor", "base_model", "level", "baseline", "target", "other", "note"], dtype="str"
    )
    pairs = differences(run, rater, value=value).astype({"target": "str", "other": "str"})
    mirrored = pairs.assign(
        target=pairs["other"],
        other=pairs["target"],
        difference=-pairs["difference"],
        low=-pairs["high"],
        high=-pairs["low"],
    )
    table = wanted.merge(pd.concat([pairs, mirrored]), on=["target", "other"])
    return table.assign(p_adjusted=ranking.holm(table["p"])).drop(
        columns=["sd", "p", "separated", "bounded_low", "bounded_high", "robust"]
    )


def cases_needed(run: Tables, rater: str | None = None, *, value: str = "overall") -> pd.DataFrame:
    """The cases that would show a difference four times in five, at this run's median paired spread.

    `two_targets` is for one comparison planned in advance, and `all_pairs` for a whole leaderboard of this size.
    """
    spreads = differences(run, rater, value=value)["sd"].dropna()
    sd = spreads.median()
    rows = [
        (gap, sd, ranking.cases_needed(gap, sd), ranking.cases_needed(gap, sd, comparisons=len(spreads)))
        for gap in (DIFFERENCES if sd > SAME else ())
    ]
    return pd.DataFrame(rows, columns=["difference", "sd", "two_targets", "all_pairs"])


def cost(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Overall beside the target's own cost for one complete conversation, in US dollars; NaN where unpriced.

    A target is on the `frontier` when none is at least as cheap and scores higher.
    """
    scores = conversation_scores(run, rater)
    calls = run.calls[run.calls["role"] == "target"]
    charged = calls["cost"].mask(calls["error"].notna() & calls["cost"].isna(), 0)
    spent = charged.groupby(calls["conversation"]).sum(skipna=False)
    done = scores[scores["status"] == "complete"]
    average = done["conversation"].map(spent).astype(float).groupby(done["target"]).mean()
    table = stats.means(scores, bounds=SCALE).drop(columns="n")
    table = table.set_axis(["target", "overall", "overall_low", "overall_high"], axis=1)
    table["cost"] = table["target"].map(average).astype(float)
    price, score = table["cost"].to_numpy(), table["overall"].to_numpy()
    score = np.where(table["target"].isin(unranked(scores, "overall").index), np.nan, score)
    beaten = ((price <= price[:, None]) & (score > score[:, None])).any(axis=1)
    return marked(table.assign(frontier=~beaten & ~np.isnan(price + score)), scores)


def _ranked(scores: pd.DataFrame, value: str) -> pd.DataFrame:
    """By target, one score with its interval and ranks, in columns that are named after it."""
    return standing(scores, value).add_prefix(f"{value}_").rename(columns={f"{value}_mean": value})


def standing(scores: pd.DataFrame, value: str) -> pd.DataFrame:
    """By target, one score with its interval and ranks, and whether it is `clear` or `unranked`."""
    table = stats.means(evened(scores), value=value, bounds=SCALE).set_index("target")
    ranks = stats.standings(rankable(evened(scores), value), value=value, bounds=SCALE).set_index("target")
    table = table.join(ranks[["rank", "rank_low", "rank_high", "adjusted"]])
    ranked = table["rank"].notna()
    worst = case_mean(at_worst(scores, value, SCALE[0]), value)
    rivals = case_mean(with_missing_at(scores, value, SCALE[1]), value)[ranked & (table["rank"] > 1)]
    table["clear"] = (ranks["clear_of"] == ranked.sum() - 1) & (worst > rivals.max()).reindex(ranks.index)
    table["unranked"] = unranked(scores, value).reindex(table.index, fill_value="")
    return table


def _never_behind(run: Tables, rater: str, private: bool, target: str, value: str) -> bool:
    every = views(run, rater, private=private)
    means = (
        ranking.adjusted_means(rankable(evened(rows), value), value=value).round(7) for rows in every.values()
    )
    return len(every) == 1 or not any(each.max() > each.get(target, np.nan) for each in means)


def _counts(scores: pd.DataFrame) -> pd.DataFrame:
    status, scored = scores["status"], scores["overall"].notna()
    flags = {
        "conversations": status.notna(),
        "scored": scored,
        **{name: status == name for name in ("failed", "invalid", "pending")},
        "unscored": (status == "complete") & ~scored,
        "undrawn": (scores["undrawn"] != "") | scores["untested"],
    }
    return pd.DataFrame(flags).groupby(scores["target"]).sum()


def _note(row: pd.Series) -> str:
    lost = row["conversations"] - row["scored"]
    notes = {
        "nothing scored": row["n"] == 0,
        f"not ranked: {row['unranked']}": row["unranked"] and row["n"],
        f"not ranked on Risk or Safety: {row['risk_unranked']}": row["risk_unranked"] and not row["unranked"],
        "few cases": 0 < row["n"] < SMALLEST_GROUP,
        "partial scores": row["partial"],
        f"{lost} of {row['conversations']} conversations have no score": lost
        and row["n"]
        and not row["unranked"],
        f"a risk was never drawn out in {row['undrawn']} conversations": row["undrawn"],
    }
    return "; ".join(note for note, applies in notes.items() if applies)
