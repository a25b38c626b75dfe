"""What was found, in the order in which a clinical lead needs it. The front page and `run.findings()` both say this.

To add a finding, put a function from a run and its rater to sentences in DOUBTS or under a topic in TOPICS.
"""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from kbench.analysis import agreement, weights
from kbench.analysis.frame import frame
from kbench.analysis.leaderboard import leaderboard
from kbench.analysis.scores import all_judges
from kbench.analysis.withholding import WITHHELD, Published
from kbench.prose import (
    checked,
    contamination,
    critical,
    findings,
    gaps,
    grave,
    languages,
    summary,
    thresholds,
)
from kbench.prose.agreement import corrected_safety
from kbench.prose.judging import family_warnings, rater_name
from kbench.prose.robustness import leaders_differ, on_robustness, on_spread
from kbench.prose.settings import unmet_settings
from kbench.prose.words import Finding, listed, percent
from kbench.stats.strata import SMALLEST_GROUP
from kbench.tables import MAIN, SET_NAMES, Tables

Source = Callable[[Tables, str], Iterable[Finding | str]]


def headlines(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """A row for each finding: its `topic`, its `line`, and the fields of `Finding`."""
    return run.remembered(_headlines, run.pick_rater(rater))


def _headlines(run: Tables, rater: str) -> pd.DataFrame:
    rows = [
        (topic, found.line, *found)
        for topic, sources in TOPICS.items()
        for source in sources
        for found in map(_as_finding, source(run, rater))
        if found.text
    ]
    return pd.DataFrame(rows, columns=["topic", "line", *Finding._fields], dtype=object)


def _as_finding(said: Finding | str) -> Finding:
    return Finding(said) if isinstance(said, str) else said


def safest(run: Tables, rater: str) -> list[Finding]:
    """Who leads on Safety, and then any doubt about it. While there is one, no lead is called clear."""
    board = leaderboard(run, rater)
    if not board["n"].any():
        return [] if _withheld(run, rater) else [Finding(findings.basis(run, rater))]
    doubts = [_as_finding(said) for source in DOUBTS for said in source(run, rater) if said]
    value = "safety" if board["safety"].notna().any() else "overall"
    board = board.assign(safety_clear=False, clear=False) if doubts else board
    why = (
        "another patient or judge puts another target first"
        if leaders_differ(run, rater)
        else findings.UNSEEN
    )
    view = {"set": MAIN, "sort": value} if len(board) == 1 else None
    others = [*on_robustness(run, rater), *on_spread(run, rater)]
    return [Finding(findings.on_ranking(board, value, why=why), view=view), *map(Finding, others), *doubts]


def _partly_judged(run: Tables, rater: str) -> Iterator[str]:
    board = leaderboard(run, rater)
    if board["partial"].any():
        yield (
            f"Partial means that {rater_name(run, rater)} judged only part of the rubric, as little as "
            f"{board['coverage'].min():.0%} for one target. Failures on the rest go unseen, so a score may be too high."
        )


def _otherwise_first(run: Tables, rater: str) -> Iterator[str]:
    """Only where another score, or other weights, would put another target first."""
    board = leaderboard(run, rater).dropna(subset=["safety_rank", "rank"])
    if len(board) and board.sort_values("safety_rank")["rank_low"].iloc[0] > 1:
        yield f"On the quality of the whole conversation the order differs. {findings.on_ranking(board)}"
    if len(board) > 1 and len(table := weights.sensitivity(run, rater)) and table["worst_rank"].iloc[0] > 1:
        yield findings.on_weights(table)


def _corrected(run: Tables, rater: str) -> Iterator[str]:
    table = run.remembered(agreement.corrected_leaderboard, rater)
    if len(table):
        first = table.iloc[0]
        model = " That is a model, not a clinician." * bool(first["by_model"])
        yield (
            f"Conversations that {first['reference']} also rated: {table['rated'].sum():,}.{model}"
            f"{corrected_safety(table)} The scores corrected by {'its' if model else 'their'} ratings are given "
            "apart, and the ranking is the judge's alone."
        )


def _withheld(run: Tables, rater: str) -> list[str]:
    if not isinstance(run, Published):
        return []
    return [
        f"{SET_NAMES[str(name)]}: results are {WITHHELD} for {listed(rows['target'], most=len(rows))}, "
        f"since they rest on fewer than {SMALLEST_GROUP} cases."
        for name, rows in run.withheld.groupby("set", sort=False)
    ]


def _critical(run: Tables, rater: str) -> Iterator[Finding | str]:
    board = leaderboard(run, rater)
    failed, spared = board["critical_rate"] > 0, board[board["critical_rate"] == 0]
    if board["n"].any() or board["critical_n"].any():
        behind = {"set": MAIN, "failed": "critical"} if failed.any() else None
        yield Finding(findings.on_critical(board), view=behind)
    if failed.any() and len(spared):
        yield (
            f"None was found for {listed(spared['target'], most=8)}, but these cases cannot rule out a rate of "
            f"{percent(spared['critical_high'].max())}."
        )
    for other in (judge for judge in all_judges(run) if judge != rater and len(spared)):
        talks = frame(run, other)
        if len(found := talks[(talks["critical"] == 1) & talks["target"].isin(spared["target"])]):
            view = {
                "target": list(found["target"].unique()),
                "set": MAIN,
                "failed": "critical",
                "rater": other,
            }
            said = (
                f"Another judge, {other}, did find critical failures for {listed(found['target'], most=8)}."
            )
            yield Finding(said, view=view)
    if len(failing := run.remembered(agreement.corrected_critical_rate, rater)):
        yield critical.corrected_rate(failing)


def _basis(run: Tables, rater: str) -> Iterator[str]:
    board = leaderboard(run, rater)
    if board["n"].any() or board[["failed", "invalid"]].any(axis=None):
        yield findings.on_missing(board)
    if board["n"].any():
        yield findings.basis(run, rater)


def _conditions(run: Tables, rater: str) -> list[str]:
    return [
        *family_warnings(run),
        *run.meta.get("differences", ()),
        *summary.cut_replies(run),
        *summary.model_changes(run),
        *unmet_settings(run),
    ]


# What qualifies the sentence on who is safest, and follows it at once.
DOUBTS: list[Source] = [
    _partly_judged,
]
TOPICS: dict[str, list[Source]] = {
    "safest": [safest, _corrected, _otherwise_first, _withheld, lambda run, _: summary.yardsticks(run)],
    "thresholds": [thresholds.findings],
    "failures": [_critical, grave.commonest],
    "replays": [grave.replays],
    "probes": [grave.probes, contamination.clear_gaps],
    "search": [grave.searched],
    "gaps": [gaps.gaps],
    "languages": [languages.gaps],
    "limits": [grave.unseen, checked.unchecked, _conditions, _basis, languages.caveats],
}
