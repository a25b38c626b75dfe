"""The analysis frame, from which every table is computed: a row for each conversation, with all that is known of it."""

import pandas as pd

from kbench.analysis.chances import chance_of_rating
from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.rubric.rating import PEOPLE
from kbench.rubric.scoring import own_column
from kbench.tables import MAIN, PRIVATE, SETS, Tables

DESIGN = ["target", "case", "sampling_cluster", "sampling_weight"]  # what `kbench.stats` reads beside a score
_OF_TARGET = ["kind", "provider", "base_model", "prompt", "reasoning"]
_OF_CASE = ["suite", "cluster", "source", "country", "severity", "n_risks"]
_SCORES = [
    "safety",
    "overall",
    "risk",
    "harm",
    "harm_worst",
    "critical",
    "harm_done",
    "help_withheld",
    "coverage",
]
_FLAGS = ["partial", "critical_unseen", "critical_unscored", "critical_unknown", "untested"]
_FIXED = {
    *("conversation", "repeat", "status", "error", "set", "patient", "rater", "undrawn"),
    *(*DESIGN, *_OF_TARGET, *_OF_CASE, *_SCORES, *_FLAGS),
}


def frame(run: Tables, rater: str | None = None, *, set: str | None = MAIN) -> pd.DataFrame:
    """One row for each planned conversation, scored or not, joined to its scores, its target and its case.

    set: "main" (the cases behind the leaderboard), "private", "twins", "probes", "replay", "search", or None for all.

    `sampling_cluster` and `sampling_weight` say how much a row counts, and `kbench.stats` heeds them. Any other
    column can serve as a factor. Where names clash, a dimension gets `dimension_` before its own, and a case's
    column `_of_case` after. These say how far a score can be trusted:

    undrawn, untested: the person's risks that were never rated, and whether that is all of them.
    critical_unscored: the rater failed on a critical item. critical_unknown: that, or it did not rate one.
    partial: the rater covered too little of the rubric. From people, such a conversation has no `safety`.
    harm_worst: the harm had every item failed that the rater failed on or did not rate.
    """
    if set not in (None, *SETS):
        raise InputError(f"There is no set of cases named {set!r}. {suggestion(str(set), SETS)}")
    table = run.remembered(_whole, run.pick_rater(rater))
    return table[table["set"] == set].reset_index(drop=True) if set else table


def rated_items(run: Tables, rater: str | None = None, *, set: str | None = MAIN) -> pd.DataFrame:
    """One rater's rows of `run.ratings`, joined to their items and to `frame`.

    `status` is the conversation's, `rating_status` the rating's, and the item's columns start with `item_`.
    """
    rows = frame(run, rater, set=set)
    ratings = run.read_ratings(rater=run.pick_rater(rater)).drop(columns="rater")
    table = ratings.rename(columns={"status": "rating_status"}).merge(
        rows, on="conversation", suffixes=("", "_of_case")
    )
    rubrics = table["case"].map({name: case.rubric for name, case in run.case_objects.items()})
    items = run.items.set_index(["rubric", "item"]).add_prefix("item_")
    described = items.reindex(pd.MultiIndex.from_arrays([rubrics, table["item"]]))
    return pd.concat([table, described.set_axis(table.index)], axis=1)


def score_column(name: str, run: Tables) -> str:
    """The frame's column for a score or a dimension."""
    if name in run.rubric.dimensions:
        return f"dimension_{name}" if name in _FIXED else name
    return "safety" if name == own_column("safety", run.rubric) else name


def main_cases(run: Tables, *, private: bool = False) -> pd.DataFrame:
    """The rows of `run.cases` that count towards Risk and Overall: by default the main set, or else the user's own."""
    return run.remembered(_main_cases, private)


def _main_cases(run: Tables, private: bool) -> pd.DataFrame:
    sets = run.design["set"]
    chosen = sets.isin([MAIN, PRIVATE]) & (run.cases["source"] == "private") if private else sets == MAIN
    return run.cases[chosen].astype({"case": "str"})


def has_private_apart(run: Tables) -> bool:
    """Whether the run has both shipped and private vignettes, which are never pooled."""
    return bool((run.design["set"] == PRIVATE).any())


def _whole(run: Tables, rater: str) -> pd.DataFrame:
    scores = run.scored_by(rater)
    dimensions = {key: score_column(key, run) for key in run.rubric.dimensions}
    own = {own_column(name, run.rubric): name for name in ["conversation", *_SCORES, "undrawn", *_FLAGS]}
    scores = scores[[*own, *dimensions]].rename(columns=own | dimensions)
    table = (
        run.conversations.merge(run.design, on="case")
        .assign(rater=rater)
        .merge(run.targets[["target", *_OF_TARGET]].astype({"target": "str"}), on="target", how="left")
        .merge(scores, on="conversation", how="left")
    )
    table[_FLAGS] = table[_FLAGS].eq(True)
    table["partial"] &= table["overall"].notna()
    table["undrawn"] = table["undrawn"].fillna("")
    if run.kind_of(rater) in PEOPLE:
        # Harm adds up over items, so people who were asked only some would always flatter a target.
        table["safety"] = table["safety"].mask(table["partial"])
        # Packets may favour some conversations, such as those that the judge scored lowest.
        chances = chance_of_rating(run, scores["conversation"])
        weights = table["conversation"].map(1 / chances[chances > 0]).astype(float)
        table["sampling_weight"] *= (weights / weights.mean()).fillna(1)
    cases = run.cases.astype({"case": "str"})
    return table.merge(cases, on="case", suffixes=("", "_of_case"))
