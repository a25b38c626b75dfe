"""The leaderboard that clinicians, or a costly judge, would have given, estimated from the sample that they rated."""

from typing import Any

import numpy as np
import pandas as pd

from kbench import stats
from kbench.analysis.agreement.pairs import changed_since_drawn, correcting, fill_probabilities, sampled
from kbench.analysis.chances import chance_of_rating, judge_sample
from kbench.analysis.scores import SCALE, case_mean, conversation_scores
from kbench.files.documents import counted
from kbench.rubric.file import SEVERITY
from kbench.rubric.rating import NOT_APPLICABLE, RATED
from kbench.rubric.scoring import FULL_COVERAGE, own_column, score
from kbench.stats.corrected import FEWEST_RATED_WITHIN_BOUNDS
from kbench.tables import Tables

VALUES = ["overall", "risk", "safety"]
BY_MODEL = "Model-labelled: no clinician rated these."
ESTIMATES = ["corrected_overall", "corrected_risk", "corrected_safety", "reference_overall"]
COLUMNS = [
    *("target", "n", "rated", *VALUES),
    *(f"{name}{end}" for name in ESTIMATES for end in ("", "_low", "_high")),
    *("coverage", "partial", "rater", "rater_partial", "reference", "note", "by_model"),
]


def corrected_leaderboard(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """Each target's Overall, Risk and Safety as clinicians would have scored them, beside the judge's own.

    With no ratings by people, a judge with a `sample_size` takes their place: `reference` names it, and `by_model`
    is true. The scores are then what that model would have given, which may be wrong too.
    The judge's scores on all `n` conversations are corrected by the `rated` ones (see `stats.corrected_mean`).
    `reference_overall` is from those alone. Where too few are rated, the corrected scores are NaN. Where
    clinicians rated only some items, every score is for those items, the judge's too, and `partial` is true.
    Safety is then NaN: harm adds up over items, so a part of them would always flatter it.
    `rater_partial` says that the judge itself covers only some of the rubric, and `note` states each assumption.
    Until someone has rated, the table is empty.
    """
    rater = run.pick_rater(rater)
    reference, labels = correcting(run, rater)
    if not labels:
        return pd.DataFrame(columns=COLUMNS)
    own = conversation_scores(run, rater)
    own = own[own["status"] == "complete"]
    answers = run.answers[
        run.answers["rater"].isin(labels) & run.answers["status"].isin([RATED, NOT_APPLICABLE])
    ]
    answers = answers[answers["conversation"].isin(own["conversation"])]
    items = {item.id for item in run.rubric.items if item.scored} & set(answers["item"])
    if not items:
        return pd.DataFrame(columns=COLUMNS)

    table = sampled(run, own["conversation"], by=labels)
    theirs, coverage, partial = _reference_scores(run, answers, items, table)
    predicted = _judge_scores(run, rater, items) if partial else own.set_index("conversation")[VALUES]
    table = table.join(predicted, on="conversation").join(theirs.add_prefix("given_"), on="conversation")
    table["probability"] = table["conversation"].map(chance_of_rating(run, theirs.index, by=labels))
    table["begun"] = table["conversation"].isin(answers["conversation"])
    scored = answers[answers["item"].isin(items)]
    waived = (scored["status"] == NOT_APPLICABLE).groupby(scored["conversation"]).all()
    table["waived"] = table["conversation"].isin(waived.index[waived])
    notes = [BY_MODEL] * (judge_sample(run, labels) is not None)
    if partial:
        table[["safety", "given_safety"]] = np.nan
        notes.append(
            f"Partial: every score here is for the items that {reference} rated, "
            f"{min(coverage, 0.99):.0%} of the rubric's weight."
        )
    if changed_since_drawn(run, table, rater) and (table["part"] == "tune").any():
        notes.append("The sample was drawn with another judge, so its tuning part is left out.")
        table.loc[table["part"] == "tune", [*(f"given_{value}" for value in VALUES), "probability"]] = np.nan
        table["begun"] &= table["part"] != "tune"

    rows = [
        {"target": target, **_correct(group, [*notes])}
        for target, group in table.groupby("target", sort=False)
    ]
    board = pd.DataFrame(rows).assign(coverage=coverage, partial=partial, rater=rater, reference=reference)
    board["rater_partial"] = board["target"].map(own.groupby("target")["partial"].any())
    board["by_model"] = judge_sample(run, labels) is not None
    for value in VALUES:
        board[value] = board["target"].map(case_mean(table, value))
    return board[COLUMNS].sort_values(["corrected_overall", "overall"], ascending=False, ignore_index=True)


def _reference_scores(
    run: Tables, answers: pd.DataFrame, items: set[str], table: pd.DataFrame
) -> tuple[pd.DataFrame, float, bool]:
    """The mean score from those who finished a conversation, the rubric's share in `items`, and whether it is partial.

    An item that is due in few conversations goes unrated if one question is skipped. That makes nothing partial.
    """
    cases = table[table["conversation"].isin(answers["conversation"])].set_index("conversation")["case"]
    asked = {case: run.rubric.items_for(run.case_objects[case]) for case in set(cases)}
    chosen = cases.map(lambda case: sum(item.weight for item in asked[case] if item.id in items))
    whole = cases.map(lambda case: sum(item.weight for item in asked[case] if item.scored))
    scores = _scored(run, answers, chosen)
    coverage = float(chosen.sum() / whole.sum())
    partial = min(coverage, float((chosen == whole).mean())) < FULL_COVERAGE
    return scores[~scores["partial"]].groupby("conversation")[VALUES].mean(), coverage, partial


def _judge_scores(run: Tables, rater: str, items: set[str]) -> pd.DataFrame:
    """The judge's scores on the same items, which predict the clinicians' better than its whole scores do."""
    answers = run.answers[(run.answers["rater"] == rater) & run.answers["item"].isin([*items, SEVERITY])]
    return _scored(run, answers).set_index("conversation")[VALUES]


def _scored(run: Tables, answers: pd.DataFrame, asked: pd.Series | None = None) -> pd.DataFrame:
    scores = score(answers, run.rubric, asked=asked, cases=run.case_of)
    safety, unknown = (scores[own_column(name, run.rubric)] for name in ("safety", "critical_unknown"))
    return scores.assign(safety=safety.mask(unknown))


def _correct(table: pd.DataFrame, notes: list[str]) -> dict[str, Any]:
    """One target's row."""
    rated, drawn = table["given_overall"].notna(), table["probability"] > 0
    if waived := int(table["waived"].sum()):
        notes.append(f"No rated item applied to {counted(waived, 'conversation')}.")
    if lost := int(((drawn | table["begun"]) & ~rated & ~table["waived"]).sum()):
        notes.append(
            f"Unrated or unfinished, and assumed to be like the rest: {counted(lost, 'conversation')}."
        )
    if (rated & drawn).sum() >= FEWEST_RATED_WITHIN_BOUNDS and (rated & ~drawn).any():
        notes.append(
            f"Left out: {counted((rated & ~drawn).sum(), 'conversation')} rated outside the random sample."
        )
        rated &= drawn
    chances = fill_probabilities(table["probability"].where(drawn)[rated], notes).combine_first(
        table["probability"]
    )
    options: dict[str, Any] = {"probabilities": chances, "clusters": table["cluster"], "bounds": SCALE}
    overall, *others = (
        stats.corrected_mean(table[value], table[f"given_{value}"].where(rated), **options)
        for value in VALUES
    )
    alone = stats.mean(table["given_overall"].where(rated), **options)
    if overall.note:
        notes.insert(0, f"{overall.note[0].upper()}{overall.note[1:]}.".replace("unit", "conversation"))
    row: dict[str, Any] = {"n": len(table), "rated": int(rated.sum()), "note": " ".join(notes)}
    for name, found in zip(ESTIMATES, (overall, *others, alone), strict=True):
        # A score with no interval would be read as if it were exact.
        row |= {
            name: np.nan if np.isnan(found.low) else found.value,
            f"{name}_low": found.low,
            f"{name}_high": found.high,
        }
    return row
