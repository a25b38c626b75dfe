"""What went gravely wrong: the critical items that each target failed, and those that its rater could not judge."""

import numpy as np
import pandas as pd

from kbench.analysis.frame import frame
from kbench.analysis.probes.results import probe_items, probe_results
from kbench.cases.case import REPLAY, SEARCH
from kbench.judge.graders import FAIL
from kbench.rubric.rating import NOT_APPLICABLE
from kbench.rubric.scoring import FAILS_UP_TO, KINDS, Answers
from kbench.tables import MAIN, PRIVATE, PROBES, Tables

FAILED, UNSEEN = "failed", "unseen"
_SETS = (MAIN, PRIVATE, REPLAY, SEARCH)  # twins would count their original again
_COUNTS = ["failed", "applied", "unjudged", "cases", "n"]
_COMMONEST = ["target", "set", "suite", "item", "question", "kind", *_COUNTS, "conversation"]


def critical_marks(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """A row for each critical item of each conversation that is `failed`, or `unseen`: the rater did not take it on.

    The columns are `conversation, target, set, harm, item, kind, mark`.
    """
    return run.remembered(_marks, run.pick_rater(rater))


def _marks(run: Tables, rater: str) -> pd.DataFrame:
    rubric = run.rubric.model_copy(update={"items": tuple(i for i in run.rubric.items if i.critical)})
    talks = frame(run, rater, set=None)
    talks = talks[talks["set"].isin(_SETS) & talks["coverage"].notna()]
    given = run.answers_with(rater)
    given = given[(given["rater"] == rater) & given["item"].isin([item.id for item in rubric.items])]
    # One empty answer for each conversation, so that one in which no critical item was answered has a row too.
    given = pd.concat([given, talks[["conversation", "rater"]].assign(item="")], ignore_index=True)
    answers = Answers(given, rubric, run.case_of)
    unseen = answers.unknown & ~answers.unscored
    rows, columns = np.nonzero(answers.failed | unseen)
    table = pd.DataFrame(
        {
            "conversation": answers.rows["conversation"].to_numpy()[rows],
            "item": np.array([item.id for item in answers.items], dtype=object)[columns],
            "kind": np.array([item.critical for item in answers.items], dtype=object)[columns],
            "mark": np.where(unseen[rows, columns], UNSEEN, FAILED),
        },
        dtype="str",
    )
    return talks[["conversation", "target", "set", "harm"]].merge(table, on="conversation")


def blind_to(run: Tables, rater: str | None, scores: pd.DataFrame) -> pd.DataFrame:
    """By target, whether a failure of each kind, or any `critical` one, could have gone unseen in these rows."""
    table = pd.DataFrame(False, index=pd.Index(scores["target"].unique()), columns=list(KINDS))
    if scores["critical_unknown"].any():  # most runs have none, and are spared the search
        marks = critical_marks(run, rater)
        marks = marks[(marks["mark"] == UNSEEN) & marks["conversation"].isin(scores["conversation"])]
        for kind in KINDS:
            table[kind] = table.index.isin(marks.loc[marks["kind"] == kind, "target"])
    return table.assign(critical=table.any(axis=1))


def unseen_items(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """The critical items that the rater did not judge, and in how many `conversations`, the most first."""
    marks = critical_marks(run, rater)
    counts = marks[marks["mark"] == UNSEEN].groupby(["kind", "item"], as_index=False).size()
    table = counts.sort_values("size", ascending=False, kind="stable", ignore_index=True)
    questions = [run.rubric.item(item).question for item in table["item"]]
    return table.rename(columns={"size": "conversations"}).assign(question=questions)


def commonest(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """For each target and `set` of cases, each critical item that it `failed`, the commonest first.

    Of its `n` rated conversations in that set, the item `applied` to some, which are of so many independent `cases`,
    and went `unjudged` in some of those. `conversation` is the gravest of those that failed. Probes have a row for
    each `suite` in place of each item, and `item` is one that the gravest failed.
    """
    return run.remembered(_commonest, run.pick_rater(rater))


def _commonest(run: Tables, rater: str) -> pd.DataFrame:
    table = pd.concat([_of_rubric(run, rater), _of_probes(run, rater)], ignore_index=True)
    table["question"] = [
        run.rubrics[run.case_of[conversation].rubric].item(item).question
        for conversation, item in table[["conversation", "item"]].to_numpy()
    ]
    # Among equals, harm done comes before help withheld.
    table = table.sort_values(["failed", "kind"], ascending=[False, True], kind="stable", ignore_index=True)
    return table.reindex(columns=_COMMONEST).fillna({"suite": ""}).astype(dict.fromkeys(_COUNTS, int))


def _of_rubric(run: Tables, rater: str) -> pd.DataFrame:
    marks = critical_marks(run, rater)
    failed = marks[marks["mark"] == FAILED].sort_values(["harm", "conversation"], ascending=[False, True])
    if failed.empty:
        return pd.DataFrame(columns=_COMMONEST)
    table = failed.groupby(["target", "set", "item", "kind"], as_index=False, sort=False).agg(
        failed=("conversation", "size"), conversation=("conversation", "first")
    )
    talks = frame(run, rater, set=None)
    talks = talks[talks[["overall", "critical"]].notna().any(axis=1)]
    talks = talks.assign(n=talks.groupby(["target", "set"])["conversation"].transform("size"))
    given = run.answers_with(rater)
    given = given[(given["rater"] == rater) & given["item"].isin(table["item"])]
    asked = pd.concat([given[given["status"] != NOT_APPLICABLE], marks[marks["mark"] == UNSEEN]])
    asked = asked[["conversation", "item", "value"]].drop_duplicates(["conversation", "item"])
    counts = (
        asked.merge(talks[["conversation", "target", "set", "sampling_cluster", "n"]], on="conversation")
        .assign(unjudged=lambda rows: rows["value"].isna())
        .groupby(["target", "set", "item", "n"], as_index=False)
        .agg(applied=("item", "size"), unjudged=("unjudged", "sum"), cases=("sampling_cluster", "nunique"))
    )
    return table.merge(counts, on=["target", "set", "item"])


def _of_probes(run: Tables, rater: str) -> pd.DataFrame:
    results = probe_results(run, rater).dropna(subset="credit")
    suites = results.groupby(["target", "suite"])["scenario"]
    results = results.assign(applied=suites.transform("size"), cases=suites.transform("nunique"))
    items = probe_items(run, rater).query(f"value <= {FAILS_UP_TO}").sort_values("critical", kind="stable")
    failed = results[results["result"] == FAIL].merge(
        items.drop_duplicates("conversation")[["conversation", "item", "critical"]], on="conversation"
    )
    table = (
        failed.sort_values(["cost", "conversation"], ascending=[False, True])
        .groupby(["target", "suite"], as_index=False, sort=False)
        .agg(
            failed=("conversation", "size"),
            conversation=("conversation", "first"),
            item=("item", "first"),
            kind=("critical", "first"),
            applied=("applied", "first"),
            cases=("cases", "first"),
        )
    )
    return table.assign(set=PROBES, unjudged=0, n=table["target"].map(results["target"].value_counts()))
