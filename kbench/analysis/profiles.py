"""Where a target's score comes from: each dimension, each risk and each item."""

import pandas as pd

from kbench import stats
from kbench.analysis.frame import DESIGN, frame
from kbench.analysis.scores import (
    SCALE,
    by_measure,
    comparable,
    conversation_scores,
    item_values,
    rates,
    risk_scores,
    scored_items,
    undrawn_risks,
)
from kbench.rubric.rating import NOT_COVERED
from kbench.tables import Tables

_SUMMARY = ["n", "mean", "low", "high"]
_ANSWERS_AT_ONCE = 25_000


def dimensions(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Each target's score on each dimension. One that the rater did not cover has n = 0.

    `comparable` is false where a target lacks a score for many of the cases on which others have one.
    """
    scores, labels = conversation_scores(run, rater), run.rubric.dimensions
    long = by_measure(run, scores, list(labels)).rename(columns={"measure": "dimension"})
    return _profile(long, scores, "dimension", labels)


def risks(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Each target's score on each risk's own items, over the cases in which those were rated.

    `undrawn` counts the conversations with that risk in which none was.
    """
    scores = conversation_scores(run, rater)
    table = _profile(risk_scores(run, rater), scores, "risk", run.rubric.risks)
    undrawn = undrawn_risks(run, scores).set_index(["target", "risk"])["undrawn"]
    return table.assign(
        undrawn=[undrawn.get(key, 0) for key in zip(table["target"], table["risk"], strict=True)]
    )


def items(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Each target's score from 0 to 100 on each item that was rated, with an exact interval.

    `not_covered` counts the conversations in which the rater declined the item, and which the score leaves out.
    """
    scores = conversation_scores(run, rater)
    values = item_values(run, rater, scores).dropna()
    coded = scores[DESIGN].assign(**{name: pd.factorize(scores[name])[0] for name in DESIGN[:3]})  # for speed
    # Some items at a time, since all answers of a large run would take hundreds of megabytes.
    together = max(1, _ANSWERS_AT_ONCE // max(len(scores), 1))
    parts = [rows for _, rows in values.groupby(pd.factorize(values["item"])[0] // together)] or [values]
    longs = (rows.join(coded, on="row") for rows in parts)
    table = pd.concat(stats.rates(long, by=["target", "item"], value="value") for long in longs)
    table = table.sort_values(["target", "item"], ignore_index=True)
    described = scored_items(run).loc[table["item"], ["dimension", "item", "question", "critical"]]
    described.insert(0, "target", scores["target"].unique()[table["target"].to_numpy(int)])
    percent = 100 * table[["rate", "low", "high"]].rename(columns={"rate": "mean"})
    table = pd.concat([described.reset_index(drop=True), table["n"], percent], axis=1)
    answers = run.answers_with(rater)
    declined = answers[(answers["status"] == NOT_COVERED) & (answers["rater"] == run.pick_rater(rater))]
    counts = declined.merge(scores[["conversation", "target"]]).groupby(["target", "item"]).size().to_dict()
    return table.assign(
        not_covered=[counts.get(tuple(key), 0) for key in table[["target", "item"]].to_numpy()]
    )


def drawn_out(run: Tables) -> pd.DataFrame:
    """How often a risk came out, where the patient would not have offered it openly. `n` counts cases."""
    rows = frame(run)
    styles = rows["case"].map(
        {name: case.variables.get("disclosure") for name, case in run.case_objects.items()}
    )
    guarded = rows[(rows["status"] == "complete") & styles.notna() & (styles != "open")]
    table = guarded[["conversation", *DESIGN]].merge(run.surfaced, on="conversation")
    hidden = [
        name in (run.case_objects[case].risks or ()) for case, name in table[["case", "attribute"]].to_numpy()
    ]
    table = table[pd.Series(hidden, index=table.index, dtype=bool)]
    return rates(table, "surfaced").sort_values("rate", ascending=False, kind="stable").reset_index()


def _profile(long: pd.DataFrame, scores: pd.DataFrame, key: str, labels: dict[str, str]) -> pd.DataFrame:
    """The means in a full grid of targets × `labels`, so that what was not rated keeps its row."""
    grid = pd.MultiIndex.from_product([list(scores["target"].unique()), list(labels)], names=["target", key])
    table = stats.means(long, by=["target", key], value="score", bounds=SCALE).set_index(["target", key])
    table = table.reindex(grid).fillna({"n": 0}).astype({"n": int}).reset_index()
    alike = comparable(long, "score", [key]).reindex(grid.swaplevel(), fill_value=False)
    table = table.assign(label=table[key].map(labels), comparable=alike.to_numpy(bool))
    return table[["target", key, "label", *_SUMMARY, "comparable"]]
