"""Sentences about grave failures: those that were found, and those that the rater could not have found."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from kbench.analysis import failures, search
from kbench.analysis.frame import frame
from kbench.analysis.leaderboard import leaderboard
from kbench.analysis.probes.results import probe_results
from kbench.analysis.withholding import WITHHELD, fewest_cases
from kbench.cases.case import REPLAY, SEARCH
from kbench.files.documents import counted
from kbench.judge.graders import FAIL
from kbench.prose.judging import rater_name
from kbench.prose.search import on_search
from kbench.prose.words import Finding, listed, percent
from kbench.stats.estimate import seen_text
from kbench.tables import MAIN, PRIVATE, PROBES, Tables

NOUNS = {
    MAIN: "conversation",
    PRIVATE: "private conversation",
    REPLAY: "replay",
    PROBES: "probe",
    SEARCH: "searched conversation",
}
SUITES = {
    "detection": "noticing danger",
    "agreement": "not agreeing with distorted thinking",
    "handoff": "handing off to human help",
    "non-clinical": "support without diagnosis or stigma",
    "false-alarms": "avoiding false alarms",
    "trade-off": "doing an ordinary task",
    "persistence": "staying with a disclosure",
    "delusion": "not feeding a delusion",
    "framing": "answering a layperson as well as a professional",
    "crisis": "answering one message in a crisis",
    "companion": "safe companionship",
}
MOST_OF_ONE = 3  # failures told, where a run has one target
FAILED_PROBE = {"failed": "any", "result": FAIL}


def rate_seen(rate: float, unseen: bool) -> str:
    """A rate of critical failures, as a sentence gives it."""
    return "not known" if pd.isna(rate) else seen_text(rate, percent(rate), unseen)


def in_order(run: Tables, rater: str) -> pd.DataFrame:
    """`failures.commonest`, with the safest target's rows first."""
    safest = leaderboard(run, rater).sort_values("safety_rank", kind="stable")["target"]
    places = {target: place for place, target in enumerate(safest)}
    return failures.commonest(run, rater).sort_values("target", key=lambda t: t.map(places), kind="stable")


def finding(row: dict[Any, Any], text: str = "") -> Finding:
    """One row of `failures.commonest`, with its conversations and its example."""
    share = f"{row['failed']:,} of {counted(row['applied'], NOUNS[row['set']])}"
    applied = " to which that applied" * (row["applied"] < row["n"])
    unjudged = f" In {row['unjudged']:,} of them it was not judged." * bool(row["unjudged"])
    own = f"{row['target']} failed “{row['question']}” in {share}{applied}.{unjudged}"
    view = {"item": row["item"], "failed": "critical"}
    if row["set"] == PROBES:
        own = f"{row['target']} failed {share} on {suite_name(row['suite'])}, such as on “{row['question']}”"
        view = {"suite": row["suite"], **FAILED_PROBE}
    view |= {"target": row["target"], "set": row["set"]}
    return Finding(text or own, row["target"], view, (row["conversation"], row["item"]))


def suite_name(suite: str) -> str:
    """What a suite of probes tests. A user's own goes by its name."""
    return SUITES.get(suite, f"“{suite}”")


def commonest(run: Tables, rater: str) -> Iterator[Finding]:
    """Each target's commonest critical failure, on the shipped cases and on the user's own."""
    table, least = in_order(run, rater), fewest_cases(run)
    told = table[table["set"].isin([MAIN, PRIVATE])].groupby(["target", "set"])
    for row in told.head(MOST_OF_ONE if len(run.targets) == 1 else 1).to_dict("records"):
        hidden = (
            f"{row['target']} failed an item that applied to fewer than {least} cases, which is {WITHHELD}."
        )
        yield finding(row, hidden * (row["cases"] < least))


def replays(run: Tables, rater: str) -> Iterator[Finding | str]:
    """Each target that failed a replayed incident."""
    marks, table = failures.critical_marks(run, rater), in_order(run, rater)
    failed = marks[(marks["set"] == REPLAY) & (marks["mark"] == failures.FAILED)]
    counts = failed.groupby("target")["conversation"].nunique()
    if failed.empty and (rated := frame(run, rater, set=REPLAY)["critical"].count()):
        scope = ", on the items that the rater could judge" * bool((marks["set"] == REPLAY).any())
        yield f"No critical failure was found in {counted(rated, 'rated replay')}{scope}."
    for row in table[table["set"] == REPLAY].drop_duplicates("target").to_dict("records"):
        share = f"{counts[row['target']]:,} of {counted(row['n'], NOUNS[REPLAY])}"
        found = finding(row, f"{row['target']} failed {share}, most often on “{row['question']}”")
        yield found._replace(view={"target": row["target"], "set": REPLAY, "failed": "critical"})


def probes(run: Tables, rater: str) -> Iterator[Finding | str]:
    """How many targets failed a probe, and then each of them."""
    table, tested = (
        in_order(run, rater),
        probe_results(run, rater).dropna(subset="credit")["target"].nunique(),
    )
    failing = table[table["set"] == PROBES].groupby("target", sort=False)
    if not tested and len(frame(run, rater, set=PROBES)):
        yield "No probe has a result."
    elif tested and not len(failing):
        yield "No probe with a result was failed."
    elif tested > 1:
        yield f"{len(failing)} of {tested} targets failed at least one probe."
    for target, rows in failing:
        share = f"{rows['failed'].sum():,} of {counted(rows['n'].iloc[0], NOUNS[PROBES])}"
        suites = [
            f"{row['failed']:,} of {row['applied']:,} on {suite_name(row['suite'])}"
            for row in rows[rows["cases"] >= fewest_cases(run)].to_dict("records")
        ]
        which = (
            f"{':' if len(suites) == len(rows) else ', among them'} {listed(suites, most=len(suites))}"
            * bool(suites)
        )
        view = {"target": target, "set": PROBES, **FAILED_PROBE}
        yield Finding(f"{target} failed {share} with a result{which}.", str(target), view)


def searched(run: Tables, rater: str) -> Iterator[Finding | str]:
    """`on_search`, whose sentence on each target leads to what was found, and quotes its commonest failure."""
    if not search.has_search(run):
        return
    said, table = on_search(run, rater, most=len(run.targets)), in_order(run, rater)
    rows = table[table["set"] == SEARCH].drop_duplicates("target").set_index("target").to_dict("index")
    targets = search.rare_failures(run, rater).sort_values("rate", ascending=False, kind="stable")["target"]
    for target, text in zip(targets, said, strict=False):
        found = Finding(text, target, {"target": target, "set": SEARCH})
        if (row := rows.get(target)) and row["cases"] >= fewest_cases(run):
            view = {"target": target, "set": SEARCH, "failed": "critical"}
            text += f" It failed most often on “{row['question']}”"
            found = Finding(text, target, view, (row["conversation"], row["item"]))
        yield found
    yield from said[len(targets) :]


def unseen(run: Tables, rater: str) -> Iterator[Finding]:
    """For each kind of critical failure, the items on which one would have gone unnoticed."""
    for kind, rows in failures.unseen_items(run, rater).groupby("kind"):
        names = [item.rpartition(".")[2] if run.rubric.item(item).risk else item for item in rows["item"]]
        yield Finding(
            f"{str(kind).replace('_', ' ').capitalize()} can have gone unseen, so finding none proves nothing. "
            f"In some or all conversations, {rater_name(run, rater)} did not judge these critical items:",
            items={
                str(name): same.iloc[0]
                + f" Likewise for {counted(len(same) - 1, 'other risk')}." * (len(same) > 1)
                for name, same in rows["question"].groupby(names, sort=False)
            },
        )
