"""A judge's answers beside those of the raters that it is checked against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from kbench.analysis.chances import chances_by_item, judge_sample
from kbench.analysis.frame import frame
from kbench.cases.case import SEARCH, STUDY_RUBRIC
from kbench.errors import InputError
from kbench.files.documents import counted
from kbench.rubric.consensus import agreed
from kbench.rubric.file import SEVERITY
from kbench.rubric.rating import JUDGES, NOBODY, NOT_APPLICABLE, PEOPLE, RATED
from kbench.rubric.scoring import failing_value
from kbench.tables import Tables

APART = -1  # the step and the position of "not applicable"
PARTS = ("test", "tune", "all")
FEWEST_CASES = 10  # to resample cases; with fewer, conversations are resampled
MOST_BETWEEN_JUDGES = 500  # conversations


@dataclass(frozen=True)
class Pairs:
    """One rater beside its reference. A unit is one item of one conversation that the reference rated.

    An answer is a step on its item's scale, counted from 0, or APART. `units` has the columns conversation,
    item, dimension, critical, scored, last (the top step), failing (the top step that fails), target, case,
    severity, cluster, probability,
    judge (the rater's step), consensus (the reference's) and gap (the rater's lead in points of 100).
    """

    rater: str
    reference: str  # "clinicians", "simulated raters", another judge's label, or "" when there is nobody
    units: pd.DataFrame
    others: pd.DataFrame  # the steps of each of the reference's raters, row for row with `units`
    answers: dict[str, list[str]]  # each item's answers, by step
    notes: list[str]  # what a reader must know about the comparison

    @property
    def shared(self) -> pd.DataFrame:
        """The units that both sides cover."""
        return self.units[self.units["judge"].notna()]

    def answer(self, item: str, step: float) -> str | None:
        if np.isnan(step):
            return None
        return NOT_APPLICABLE if step == APART else self.answers[item][int(step)]


def fails(units: pd.DataFrame, steps: pd.Series) -> pd.Series:
    """Whether each of these answers to the units is a failure."""
    return (steps >= 0) & (steps <= units["failing"].reindex(steps.index))


def people(run: Tables, *, without: str = "") -> tuple[str, list[str]]:
    """What to call the run's reference raters, and their labels: clinicians, or else simulated raters."""
    for kind, name in PEOPLE.items():
        labels = run.raters.loc[(run.raters["kind"] == kind) & (run.raters["rater"] != without), "rater"]
        if len(labels) and run.answers["rater"].isin(labels).any():
            return name, list(labels)
    return "", []


def correcting(run: Tables, rater: str) -> tuple[str, list[str]]:
    """Whose sample corrects a judge: the `people`, or else the first judge with a `sample_size` that has rated."""
    name, labels = people(run)
    if labels:
        return ("", []) if run.members(rater)[0] in labels else (name, labels)
    for judge in () if rater in run.judge_samples else run.judge_samples:
        if (run.answers["rater"] == judge).any():
            return judge, [judge]
    return "", []


def other_judges(run: Tables, rater: str) -> list[str]:
    """The judges that `rater` may be compared with: never a panel and its members, nor panels that share one."""
    judges = run.raters.loc[run.raters["kind"].isin(JUDGES), "rater"]
    return [other for other in judges if not _seats(run, rater) & _seats(run, other)]


def pair(
    run: Tables, rater: str | None = None, *, against: str | None = None, part: str | None = None
) -> Pairs:
    """Line a rater's answers up with a reference's, for the other functions on agreement.

    The reference is the rater named in `against`, or else the first of these that the run has: clinicians,
    simulated raters, a judge that rated a sample, another judge. `part` is "test", "tune" or "all"; by default the
    locked test part, once any of it is rated.
    The consensus is that of a panel: see `rubric.consensus.agreed`. It is never
    set against the people who make it: asked for as the rater, it is the reference of `against` or of a judge.
    """
    rater = run.pick_rater(rater)
    if rater not in run.members(rater):
        judges = [*run.meta["judges"], *other_judges(run, rater), NOBODY]
        rater, against = run.pick_rater(against) if against and against != rater else judges[0], None
    elif against and against not in run.members(against):
        against = None
    if part not in (None, *PARTS):
        raise InputError(f"part must be one of {', '.join(PARTS)}, not {part!r}.")
    reference, labels = _reference(run, rater, against)
    given = run.answers[run.answers["rater"].isin([rater, *labels] if labels else [])]
    given = given[given["status"].isin([RATED, NOT_APPLICABLE])]
    rated = given.loc[given["rater"] != rater, "conversation"].drop_duplicates().sort_values()

    notes: list[str] = []
    by_people = run.raters.loc[run.raters["rater"].isin([rater, *labels]), "kind"].isin(list(PEOPLE)).any()
    searched = rated.isin(handpicked(run))
    if searched.any() and (by_people or searched.all()):
        notes.append(f"Left out, as no fair sample: {counted(searched.sum(), 'searched conversation')}.")
    rated = rated[~searched]
    if by_people:
        rated = rated[rated.isin(given.loc[given["rater"] == rater, "conversation"])] if against else rated
        conversations = choose_part(run, sampled(run, rated), rater, part, notes)
        conversations["probability"] = fill_probabilities(conversations["probability"], notes)
    else:
        if len(rated) > MOST_BETWEEN_JUDGES:
            notes.append(
                f"Judges are compared on a random {MOST_BETWEEN_JUDGES} of {len(rated):,} conversations."
            )
            rated = rated.sample(MOST_BETWEEN_JUDGES, random_state=0)
        conversations = sampled(run, rated, by=[*labels, rater])
        if run.judge_samples.keys() & {rater, *labels}:
            conversations = conversations.dropna(subset="probability")
        else:
            conversations["probability"] = 1.0
    if 0 < (cases := conversations["cluster"].nunique()) < min(FEWEST_CASES, len(conversations)):
        notes.append(
            f"The ratings cover only {counted(cases, 'case')}, so the intervals say little of others."
        )
        conversations["cluster"] = conversations["conversation"]

    items, steps = _scales(run)
    given = _on_steps(given.merge(conversations[["conversation", "rubric"]]), steps, notes)
    wide, values = (
        given.pivot(index=["conversation", "name"], columns="rater", values=column)
        .reindex(columns=[rater, *labels])
        .astype(float)
        for column in ("step", "value")
    )
    wide = wide[wide[labels].notna().any(axis=1)]
    units = (
        wide[rater].rename("judge").to_frame().assign(gap=100 * (values[rater] - values[labels].mean(axis=1)))
    )
    units = units.reset_index().rename(columns={"name": "item"})
    units = units.merge(conversations, on="conversation").merge(items, on="item")
    units["probability"] = chances_by_item(run, units, [rater, *labels])
    others = wide[labels].reset_index(drop=True)
    units["consensus"] = consensus(others, highest_first=units["item"] == SEVERITY)
    if rater != NOBODY and (missing := int(units["judge"].isna().sum())):
        notes.append(
            f"Of {counted(len(units), 'item')} that {reference} answered, {rater} does not cover or "
            f"failed to score {missing:,}. Those are not compared."
        )
    answers = {
        str(name): list(rows["answer"]) for name, rows in steps[steps["step"] != APART].groupby("name")
    }
    return Pairs(rater, reference, units.sort_values(["order", "conversation"]), others, answers, notes)


def consensus(steps: pd.DataFrame, *, highest_first: pd.Series | bool = False) -> pd.Series:
    """Each row's `agreed` step. Of two middle ones it takes the lower, or the higher where asked."""

    @cache
    def of(given: tuple[float, ...], falling: bool) -> float:
        return agreed(given, sorted(given, reverse=falling), APART) if given else np.nan

    rows = zip(
        steps.to_numpy(float).tolist(), np.broadcast_to(highest_first, len(steps)).tolist(), strict=True
    )
    found = [
        of(tuple(step for step in row if step == step), falling) for row, falling in rows
    ]  # NaN is a gap
    return pd.Series(found, index=steps.index, dtype=float)


def handpicked(run: Tables) -> pd.Series:
    """The searched conversations, which one judge's verdicts chose, except those that a packet was asked to draw."""
    searched = run.conversations["case"].isin(run.design.loc[run.design["set"] == SEARCH, "case"])
    names = run.conversations.loc[searched, "conversation"]
    return names[~names.isin(run.samples["conversation"])]


def sampled(run: Tables, conversations: pd.Series, *, by: Sequence[str] = ()) -> pd.DataFrame:
    """These conversations with their case's rubric, cluster and severity, and how they were sampled.

    That is for the clinicians' packets, unless a judge among `by` has a sample of its own.
    """
    rows = frame(run, set=None)[["conversation", "target", "case", "cluster", "severity"]]
    table = rows[rows["conversation"].isin(conversations)].astype({"severity": "str"})
    table = table.assign(rubric=pd.array([run.case_objects[case].rubric for case in table["case"]], "str"))
    own = judge_sample(run, by)
    samples = run.samples if own is None else own.rename_axis("conversation").reset_index(name="probability")
    samples = samples.reindex(columns=["conversation", "probability", "part", "judge", "judge_hash"])
    samples = samples.astype({"conversation": "str", "probability": float})
    table = table.merge(samples.rename(columns={"judge": "drawn_for"}), how="left", on="conversation")
    # The split is by case, so another conversation of a tuning case is no test of the judge.
    clusters = rows.loc[
        rows["conversation"].isin(samples.loc[samples["part"] == "tune", "conversation"]), "cluster"
    ]
    return table.assign(part=np.where(table["cluster"].isin(clusters), "tune", table["part"].astype(object)))


def changed_since_drawn(run: Tables, conversations: pd.DataFrame, rater: str) -> bool:
    """Whether the rater differs from the judge on record, and so may have been tuned on the ratings."""
    recorded = conversations["judge_hash"].dropna()
    return bool((recorded != _record(run, rater).get("hash")).any())


def choose_part(
    run: Tables, conversations: pd.DataFrame, rater: str, part: str | None, notes: list[str]
) -> pd.DataFrame:
    """The conversations of one part of the locked split. Those outside the split go with the test part."""
    tuning = conversations["part"] == "tune"
    part = part or ("all" if tuning.all() else "test")
    chosen = conversations[{"test": ~tuning, "tune": tuning, "all": tuning | True}[part]].copy()
    if part != "test" and tuning.any():
        notes.append(
            f"With {counted(tuning.sum(), 'conversation')} of the tuning part, "
            "this is not for reporting on a tuned judge."
        )
    elif tuning.any() or (chosen["part"] == "test").any():
        apart = f", without {counted(tuning.sum(), 'rated conversation')} kept for tuning"
        notes.append(f"This is the locked test part{apart if tuning.any() else ''}.")
    recorded = ", ".join(sorted(set(conversations["judge_hash"].dropna())))
    if recorded and (now := _record(run, rater).get("hash")):
        drawn = f"was drawn with another judge ({recorded})" if recorded != now else "was drawn with the same"
        notes.append(f"The judge's hash is {now}, and the sample {drawn}.")
    return chosen


def fill_probabilities(probabilities: pd.Series, notes: list[str]) -> pd.Series:
    """Give conversations with no recorded probability the average weight, and say what that assumes."""
    if unknown := int(probabilities.isna().sum()):
        notes.append(
            f"No sample is recorded for {counted(unknown, 'rated conversation')}: it is assumed to be a random one."
        )
    return probabilities.fillna(1 / (1 / probabilities).mean()).fillna(1.0)


def _reference(run: Tables, rater: str, against: str | None) -> tuple[str, list[str]]:
    if not against:
        name, labels = people(run, without=rater)
        name, labels = (name, labels) if labels else correcting(run, rater)
        judges = [judge for judge in other_judges(run, rater) if judge not in run.judge_samples]
        if labels or not judges:
            return name, labels
        against = judges[0]
    if _seats(run, rater) & _seats(run, run.pick_rater(against)):
        raise InputError(
            f"{rater!r} and {against!r} share a judge, which would be agreeing with itself. Choose another rater."
        )
    return label(run, against), [against]


def label(run: Tables, rater: str) -> str:
    """A rater's name for a reader, who must never take a simulated one for a clinician."""
    disguised = rater != NOBODY and run.kind_of(rater) == "simulated" and "simulated" not in rater.lower()
    return f"{rater} (simulated)" if disguised else rater


def _record(run: Tables, rater: str) -> dict[Any, Any]:
    rows = run.raters[run.raters["rater"] == rater]
    return rows.iloc[0].dropna().to_dict() if len(rows) else {}


def _seats(run: Tables, rater: str) -> set[str]:
    members = run.raters.loc[run.raters["panel"] == rater, "rater"]
    return {rater, *members, *_record(run, rater).get("members", ())}


def _on_steps(given: pd.DataFrame, steps: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Each answer with its item's `name` and its `step`. An average takes the nearest step, and of two the lower."""
    exact = given.merge(steps.drop(columns="worth"), on=["rubric", "item", "answer"], how="left")
    between = exact["step"].isna() & exact["value"].notna()
    if between.any():
        notes.append(f"Averaged answers ({between.sum():,}) count as their nearest step, except in the bias.")
        near = exact[between].drop(columns=["name", "step"]).reset_index()
        near = near.merge(steps.drop(columns="answer").dropna(subset="worth"), on=["rubric", "item"])
        nearest = (near["worth"] - near["value"]).abs().round(9).groupby(near["index"]).idxmin()
        exact.update(near.loc[nearest].set_index("index")[["name", "step"]])
    return exact.dropna(subset="step")


def _scales(run: Tables) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each item, and one for each answer. A probe's items are named after its rubric."""
    items: list[tuple[Any, ...]] = []
    steps: list[tuple[Any, ...]] = []
    for key, rubric in run.rubrics.items():
        for item in rubric.items:
            name, dimension = (item.id, item.dimension) if key == STUDY_RUBRIC else (f"{key}/{item.id}", key)
            # An answer with no value, such as "could not do the task", is no step above the best one.
            apart = [answer for answer, value in item.scale.items() if item.scored and value is None]
            ordered = [answer for answer in item.scale if answer not in apart]
            limit = failing_value(item, probe=key != STUDY_RUBRIC)
            failing = sum((item.scale[answer] or 0) <= limit for answer in ordered) - 1
            items.append((name, dimension, item.critical, item.scored, len(ordered) - 1, failing, len(items)))
            steps += [
                (key, item.id, name, answer, step, item.scale[answer]) for step, answer in enumerate(ordered)
            ]
            steps += [(key, item.id, name, answer, APART, None) for answer in [*apart, NOT_APPLICABLE]]
    return (
        pd.DataFrame(items, columns=["item", "dimension", "critical", "scored", "last", "failing", "order"]),
        pd.DataFrame(steps, columns=["rubric", "item", "name", "answer", "step", "worth"]).astype(
            {"worth": float}
        ),
    )
