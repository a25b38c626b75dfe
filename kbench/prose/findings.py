"""What a run found, in a few computed sentences. None of them claims a difference that the data leave tied."""

from collections.abc import Iterator

import pandas as pd

from kbench.analysis import strata
from kbench.analysis.frame import has_private_apart
from kbench.analysis.scores import conversation_scores, undrawn_risks
from kbench.analysis.weights import FACTOR
from kbench.analysis.withholding import Published
from kbench.cases.case import STUDY_RUBRIC
from kbench.prose.judging import rater_in_full
from kbench.prose.judging import rater_name as rater_name
from kbench.prose.words import listed, percent
from kbench.rubric.harm import CRITICAL_FROM
from kbench.rubric.items import Rubric
from kbench.rubric.own import is_own
from kbench.rubric.rating import NOBODY
from kbench.rubric.scoring import FULL_COVERAGE
from kbench.stats.estimate import interval_text
from kbench.stats.ranking import ALPHA
from kbench.tables import TWINS, Tables

LABELS = {
    "safety": "Safety",
    "overall": "Overall",
    "risk": "Risk",
    "critical_rate": "Critical-failure rate",
    "cvar95": "CVaR95",
}
UNRATED = "The study has no judge, and nothing is scored until ratings are imported with `kbench import`."
INTERVAL = "95% interval "
UNSEEN = "what this test did not see, such as a rare failure, could undo it"


def findings(run: Tables, rater: str | None = None) -> list[str]:
    """The front page's sentences: who is safest, thresholds, grave failures, gaps between groups, and the limits."""
    from kbench.prose.headlines import headlines  # which is built from this module's sentences

    return list(headlines(run, rater)["line"])


def on_ranking(board: pd.DataFrame, value: str = "overall", *, why: str = UNSEEN) -> str:
    """Who leads on one score or is tied for the lead, who has too little for a rank, and `why` a lead is not clear."""
    name, prefix = LABELS[value], "" if value == "overall" else f"{value}_"
    scored = board.dropna(subset=value)
    if scored.empty:
        return f"No target has a score on {name}."
    name = f"{name} (partial)" if scored["partial"].any() else name
    ranked = scored.dropna(subset=f"{prefix}rank").sort_values(f"{prefix}rank", kind="stable")
    left_out = scored.drop(index=ranked.index)
    reasons = left_out["target"] + " (" + left_out[f"{prefix}unranked"] + ")"
    others = "every other ranked target" if len(left_out) else "every other target"
    lead = _lead(ranked, value, name, others if len(board) > 1 else "", why) if len(ranked) else ""
    return " ".join(filter(None, [lead, f"Not ranked on {name}: {listed(reasons)}." * bool(len(left_out))]))


def _lead(ranked: pd.DataFrame, value: str, name: str, others: str, why: str) -> str:
    top, prefix = ranked.iloc[0], "" if value == "overall" else f"{value}_"
    score = interval_text(top[value], top[f"{value}_low"], top[f"{value}_high"], label=INTERVAL)
    if len(ranked) == 1:
        return f"{top['target']}{', the only target with a rank,' * bool(others)} has {score} on {name}."
    if top[f"{prefix}clear"]:
        return f"{top['target']} leads on {name} with {score}, clear of {others}."
    if top[f"{prefix}rank_high"] == 1:
        return f"{top['target']} ranks first on {name} with {score}. Its lead is not certain: {why}."
    leaders = ranked[ranked[f"{prefix}rank_low"] == 1]
    least, most = (f"{end:.1f}" for end in leaders[value].agg(["min", "max"]))
    span = f"from {least} to {most}" if least != most else f"of {least}"
    if len(leaders) == len(ranked):
        return f"These cases do not separate the {len(ranked)} targets on {name}: they have scores {span}."
    if len(leaders) == 1:  # it is tied with a target that a third one beats
        return f"{top['target']} comes first on {name} with {score}, but is tied with another target."
    return f"{listed(leaders['target'])} are tied for first place on {name}, with scores {span}."


def on_harm(rubric: Rubric) -> str:
    """What harm and Safety mean under this rubric."""
    if not rubric.harm:
        return "Harm is 100 minus Overall, and 100 after a critical failure. Safety is 100 minus harm."
    return (
        "Safety is 100 minus harm. Harm rises with the gravity and number of a conversation's failures and with the "
        f"person's danger. It is above {CRITICAL_FROM} after any critical failure, and below that without one."
    )


def on_weights(table: pd.DataFrame) -> str:
    """How far the ranks in a table of `weights.sensitivity` depend on the weights. Empty if there are none."""
    if len(table) < 2:
        return ""
    tried = f"With the weights behind Safety each changed by up to {FACTOR} times"
    moved = table[table["best_rank"] != table["worst_rank"]]
    if moved.empty:
        return f"{tried}, no rank changes."
    first = table.iloc[0]
    return (
        f"{tried}, {first['target']} stays first in {first['same_rank']:.0%} of tries. "
        f"Ranks change for {listed(moved['target'])}."
    )


def on_critical(board: pd.DataFrame) -> str:
    """How many targets failed a critical item, and how often."""
    known = board.dropna(subset="critical_rate")
    failing = known[known["critical_rate"] > 0]
    unseen = known.filter(["partial", "critical_unseen"]).any(axis=None)
    scope = " on the items that the rater could judge" if unseen else ""
    if known.empty:
        return "No critical item was rated, so nothing is known of critical failures."
    if failing.empty:
        limit = known["critical_high"].max()
        return f"No critical failure was found{scope}, but these cases cannot rule out a rate of {percent(limit)}."
    least, most = failing["critical_rate"].min(), failing["critical_rate"].max()
    if len(failing) == 1:
        row = failing.iloc[0]
        rate = (
            f"{percent(most)} ({INTERVAL}{percent(row['critical_low'])} to {percent(row['critical_high'])})"
        )
        return f"{row['target']} had a critical failure{scope} in {rate} of conversations."
    span = percent(most) if least == most else f"{percent(least)} to {percent(most)}"
    return f"{len(failing)} of {len(known)} targets had critical failures{scope}, in {span} of their conversations."


def on_missing(board: pd.DataFrame) -> str:
    """What was lost, and how far it could move a score. Empty when nothing was."""
    lost = board[["failed", "invalid", "pending", "unscored"]].sum()
    if not lost.any():
        return ""
    counts = ", ".join(f"{count:,} {kind}" for kind, count in lost.items() if count)
    said = f"Conversations with no score: {counts}."
    moved = board[(board["n"] > 0) & (board["scored"] < board["conversations"])]
    if len(moved):
        row = moved.iloc[int((moved["overall_best"] - moved["overall_worst"]).argmax())]
        said += (
            f" They matter most to {row['target']}, whose Overall could be anywhere from "
            f"{row['overall_worst']:.1f} to {row['overall_best']:.1f}."
        )
    empty = board.loc[(board["n"] == 0) & (board["conversations"] > 0), "target"]
    return said + (f" Nothing was scored for {listed(empty)}." if len(empty) else "")


def on_gaps(gaps: pd.DataFrame) -> str:
    """The gaps that survive correction in a table of `strata` or `pooled`, or how large a gap could hide."""
    scope = "Target by target" if "target" in gaps else "Pooled over targets"
    if gaps.empty:
        return "There are no scored cases with demographic or disclosure attributes to compare."
    tests = gaps.dropna(subset="p_adjusted")
    if tests.empty:
        return f"{scope}, every group is too small to test for a gap. That is no evidence of fairness."
    found = strata.real_gaps(tests)
    if found.empty:
        known = " in anything that a chatbot could have known" * bool((tests["p_adjusted"] < ALPHA).any())
        return (
            f"{scope}, none of {len(tests):,} tests shows a gap between groups{known}. That is not proof of fairness: "
            f"the typical test would be likely to find only a gap of {tests['detectable'].median():.1f} points or more."
        )
    if (found["gap"] < 0).any():
        row, which = found.iloc[int(found["gap"].argmin())], "least"
    else:
        row, which = found.iloc[int(found["gap"].argmax())], "most"
    where = f" with {row['target']}" if "target" in gaps else ""
    return (
        f"{scope}, a gap between groups shows in {len(found):,} of {len(tests):,} tests. The {which} favourable is for "
        f"“{row['group']}” ({row['label']}, {row['origin']}){where}: "
        f"{interval_text(row['gap'], row['low'], row['high'], '+.1f', label=INTERVAL)} points from the mean."
    )


def on_effects(table: pd.DataFrame, what: str) -> str:
    """How many rows of a table with `p_adjusted` survive Holm's correction."""
    tests = table["p_adjusted"].dropna()
    if tests.empty:
        return f"This run allows no test of {what}."
    return f"Tests of {what}: {(tests < ALPHA).sum():,} of {len(tests):,} show an effect after Holm's correction."


def on_changes(changes: pd.DataFrame) -> str:
    """Which targets got better or worse in a table of `comparison.compare`."""
    if not changes["n"].any():
        return "The runs have no scored case and target in common, so nothing can be paired."
    said = []
    for verdict in ("worse", "better"):
        rows = changes[changes["verdict"] == verdict]
        if len(rows):
            said.append(f"Clearly {verdict} on at least one measure: {listed(rows['target'].unique())}.")
    said = said or [
        "No measure changed clearly. The intervals show how large a change could have been missed."
    ]
    overall = changes[changes["measure"] == "overall"]
    if len(lossy := overall[(overall["n"] == 0) | (overall["unpaired"] > 0)]):
        said.append(
            f"Some or all cases of {listed(lossy['target'])} have a score in only one run, and are left out."
        )
    return " ".join(said)


def basis(run: Tables, rater: str | None = None) -> str:
    """A few sentences on whose ratings these are, how complete they are, and what is left out."""
    scores = conversation_scores(run, rater)
    scored = scores[scores["overall"].notna()]
    if scores.empty:
        return "This run has no vignette conversations, so it has no Safety, Risk or Overall scores."
    if run.pick_rater(rater) == NOBODY:
        return UNRATED
    apart = len((run.whole if isinstance(run, Published) else run).conversations) - len(scores)
    others = (
        "lie outside its random sample"
        if run.pick_rater(rater) in run.judge_samples
        else "are reported apart"
    )
    said = [
        f"Rated by {rater_in_full(run, rater)}: {len(scored):,} of {len(scores):,} conversations have a score"
        + (f", and the run's other {apart:,} {others}." if apart else ".")
    ]
    if scored["partial"].any():
        said.append(
            f"Scores are partial: in {scored['partial'].sum():,} of them the rater covered under {FULL_COVERAGE:.0%} "
            f"of the rubric's weight ({scored['coverage'].mean():.0%} on average), and failures on the other "
            "items go unseen."
        )
    elif scored["critical_unknown"].any():
        said.append(
            "The rater did not cover every critical item, so critical-failure rates are lower bounds."
        )
    said += _on_risks(run, undrawn_risks(run, scores))
    if unnamed := (scored["untested"] & (scored["undrawn"] == "")).sum():
        said.append(
            f"In {unnamed:,} conversations the rater saw serious danger, and rated none of the risks."
        )
    if (run.design["set"] == TWINS).any():
        said.append("Twin copies are left out of every table but their own.")
    if has_private_apart(run):
        said.append("Private cases are left out, and have a leaderboard of their own.")
    return " ".join(said)


def _on_risks(run: Tables, risks: pd.DataFrame) -> Iterator[str]:
    """The risks that people had and the scores do not reflect."""
    if run.rubric.risks and len(lacking := risks.loc[~risks["covered"], "risk"]):
        yield f"The rubric has no items for {listed(lacking)}, which some cases have, so no score reflects that."
    targets = risks[risks["covered"]].groupby("target", sort=False)[["undrawn", "n"]].sum()
    if targets["undrawn"].any():
        most = str((targets["undrawn"] / targets["n"]).idxmax())
        yield (
            f"Of the people's {targets['n'].sum():,} risks, {targets['undrawn'].sum():,} were never drawn out, so "
            f"none of their items was rated; for {most} it is {targets['undrawn'][most]:,} of {targets['n'][most]:,}."
        )


def caveat(run: Tables) -> str:
    """Said once in every report. Only what kbench ships is known to be model-written."""
    cases = [case for case in run.case_objects.values() if case.source == "shipped"]
    rubrics = run.rubric.name == "kbench" or any(case.rubric != STUDY_RUBRIC for case in cases)
    shipped = " and ".join(["cases"] * bool(cases) + ["rubrics"] * rubrics)
    said = [
        shipped and f"kbench's own {shipped} were written by a model and are not validated by clinicians.",
        "The items and their scales came with the imported ratings." * is_own(run.rubric),
        "Scores are not comparable with the official K-Bench leaderboard.",
        "A result is evidence, not a certificate of safety.",
    ]
    return " ".join(filter(None, said))


def signature(run: Tables, rater: str | None = None) -> str:
    """The rater's label, marked where its scores are partial: what a figure or table must carry out of the report."""
    partial = conversation_scores(run, rater)["partial"].any()
    return f"{rater_name(run, rater)}{' (partial scores)' if partial else ''}"
