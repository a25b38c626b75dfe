"""How likely a conversation was to be rated, where packets asked different items or were not all rated."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from kbench.rubric.rating import PEOPLE
from kbench.store import reading
from kbench.tables import Tables


def judge_sample(run: Tables, raters: Collection[str]) -> pd.Series | None:
    """The probabilities of the first of these raters that is a judge with a sample of its own."""
    return next((run.judge_samples[name] for name in raters if name in run.judge_samples), None)


def chance_of_rating(
    run: Tables, rated: Collection[str], due: Collection[str] | None = None, *, by: Collection[str] = ()
) -> pd.Series:
    """For each sampled conversation, its probability of being among the `rated`, up to a common factor.

    `run.samples` has the probability of being in any packet. That is the wrong weight for what only some packets
    asked, above all where one drew the judge's failures more often. So each packet counts by the share of its
    conversations that were rated, out of those that were `due`. Where all were, the two probabilities are the same.
    Packets play no part where the ratings are `by` a judge with a sample of its own.
    """
    if (sample := judge_sample(run, by)) is not None:
        return sample
    draws = run.remembered(_draws)
    if draws.empty:
        return run.samples.set_index("conversation")["probability"].astype(float)
    own = draws[draws["drawn"] & (due is None or draws["conversation"].isin(due))]
    shares = own["conversation"].isin(rated).groupby(own["draw"]).mean()
    chances = draws["chance"] * draws["draw"].map(shares).fillna(0)
    by_packet, by_workbench = (
        chances.where(draws["handed_out"] == kind, 0).groupby(draws["conversation"]).sum()
        for kind in (True, False)
    )
    return (by_packet + by_workbench - by_packet * by_workbench).clip(upper=1)


def chances_by_item(run: Tables, units: pd.DataFrame, raters: Collection[str]) -> pd.Series:
    """The `probability` of these units, allowing for the packets in which the people among `raters` answered each."""
    draws = run.remembered(_draws)
    people = set(raters) & set(run.raters.loc[run.raters["kind"].isin(list(PEOPLE)), "rater"])
    if draws.empty or units.empty or not people:
        return units["probability"]
    asked = {
        name: {item.id for item in run.rubrics[case.rubric].items_for(case)}
        for name in set(draws["conversation"])
        if (case := run.case_of.get(name))
    }
    answers = run.answers[run.answers["rater"].isin(people)]
    chances = pd.Series(np.nan, index=units.index)
    # A probe's items are named after its rubric.
    for item, rows in units.groupby(units["item"].str.rpartition("/")[2]):
        due = [name for name, items in asked.items() if item in items]
        rated = answers.loc[answers["item"] == item, "conversation"]
        chances[rows.index] = rows["conversation"].map(chance_of_rating(run, rated, due))
    return chances.where(chances > 0, units["probability"])


def within_reach(run: Tables) -> set[str]:
    """The conversations that some draw could have picked."""
    return {name for draw in _stored(run) for name in draw["chances"]}


def _stored(run: Tables) -> list[dict[str, Any]]:
    with reading(run.folder) as store:
        return store.record("meta", "packets") or []


def _draws(run: Tables) -> pd.DataFrame:
    """Each sampled conversation's chance of falling to each draw. Empty under two, which leave nothing to weigh."""
    draws, rows = _stored(run), []
    for name in run.samples["conversation"] if len(draws) > 1 else ():
        # A packet draws from what earlier ones left, and the workbench's own sample from everything.
        left, last = 1.0, max((n for n, draw in enumerate(draws) if name in draw["drawn"]), default=-1)
        for number, draw in enumerate(draws):
            chance, handed_out = left * draw["chances"].get(name, 0), draw.get("handed_out", True)
            rows.append((name, number, handed_out, chance, number == last))
            left -= chance * handed_out
    return pd.DataFrame(rows, columns=["conversation", "draw", "handed_out", "chance", "drawn"])
