"""How well a judge agrees with clinicians, or with other judges."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from kbench import stats
from kbench.analysis.agreement.measures import LABELS, design, groups, measure_all
from kbench.analysis.agreement.pairs import APART, Pairs, fails, label, other_judges, pair
from kbench.rubric.rating import JUDGES, NOBODY, NOT_APPLICABLE
from kbench.tables import Tables

AS_GOOD = 0.1  # how far a judge's kappa may trail a clinician's, at the interval's end, and count as a match


def agreement(
    run: Tables,
    rater: str | None = None,
    *,
    against: str | None = None,
    part: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A judge against the clinicians' consensus: one row for each measure of each item, dimension and the pool.

    Without clinicians, `reference` names who stands in: simulated raters, or another judge. `against` picks one
    rater. `part` is "test", "tune" or "all", and by default the locked test part. Only items that both sides
    cover are compared, and "not applicable" against an answer is a disagreement. Ratings are weighted by their
    sampling probability, and the 95% intervals keep a conversation's items together. Bias is in points of
    100, above 0 for a lenient judge. `basis` says what the figures rest on. In a run with no judge, it is the
    agreement of the clinicians among themselves.
    """
    pairs = pair(run, rater, against=against, part=part)
    if pairs.rater == NOBODY:
        table = among_reference(pairs, seed=seed).rename(columns={"raters": "rater"})
        return table.assign(reference="each other", basis=" ".join(pairs.notes))
    return coefficients(pairs, seed=seed)


def coefficients(pairs: Pairs, *, seed: int = 0, measures: Sequence[str] = tuple(LABELS)) -> pd.DataFrame:
    """The table of `agreement`, for answers that are already paired."""
    table = measure_all(pairs.shared, pairs.shared[["judge", "consensus"]], seed=seed, measures=measures)
    return table.assign(rater=pairs.rater, reference=pairs.reference, basis=" ".join(pairs.notes))


def among_reference(pairs: Pairs, *, seed: int = 0) -> pd.DataFrame:
    """The same measures among the clinicians themselves, where two or more rated the same conversation."""
    return measure_all(pairs.units.drop(columns="gap"), pairs.others, seed=seed).assign(
        raters=pairs.reference
    )


def between_judges(run: Tables, *, seed: int = 0) -> pd.DataFrame:
    """Pooled agreement and kappa for each two judges, on the items that both cover."""
    rows = []
    for first, second in combinations(run.raters.loc[run.raters["kind"].isin(JUDGES), "rater"], 2):
        if second in other_judges(run, first):
            units = pair(run, first, against=second).shared.query("scored")
            raw = stats.raw_agreement(units[["judge", "consensus"]], **design(units))
            kappa = stats.cohen_kappa(units["judge"], units["consensus"], seed=seed, **design(units))
            rows.append((first, second, raw.n, raw.value, kappa.value, kappa.low, kappa.high, kappa.note))
    return pd.DataFrame(rows, columns=["rater", "other", "n", "raw", "kappa", "low", "high", "note"])


def confusion(pairs: Pairs) -> pd.DataFrame:
    """Unweighted counts of each consensus answer against each of the judge's, for each item and dimension."""
    rows = []
    for level, name, units in groups(pairs.shared):
        for scale, same in units.groupby(
            units["item"].map(lambda item: tuple(pairs.answers[item])), sort=False
        ):
            answers = [*tuple(scale), NOT_APPLICABLE]
            counts = stats.confusion(
                same["consensus"], same["judge"], scale=[*range(len(answers) - 1), APART]
            )
            for theirs, row in zip(answers, counts.to_numpy(), strict=True):
                rows += [(level, name, theirs, its, count) for its, count in zip(answers, row, strict=True)]
    table = pd.DataFrame(rows, columns=["level", "name", "reference", "judge", "count"])
    return table.groupby(list(table.columns[:4]), sort=False, as_index=False).sum()


def like_for_like(pairs: Pairs, *, seed: int = 0) -> pd.DataFrame:
    """The judge and a left-out clinician against the same remaining clinicians, in agreement and in kappa.

    `verdict` is on the kappa rows: "as good" where the interval rules out trailing by AS_GOOD, "worse" where it
    lies below 0, and otherwise "undecided".
    """
    columns = ["level", "name", "measure", "judge", "clinician", "difference", "low", "high", "n", "note"]
    tables = [
        stats.like_for_like(units["judge"], pairs.others.loc[units.index], seed=seed, **design(units)).assign(
            level=level, name=name
        )
        for level, name, units in groups(_rated_twice(pairs))
    ]
    table = pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)
    return table.assign(verdict=verdicts(table).where(table["measure"] == "kappa"))


def verdicts(table: pd.DataFrame) -> pd.Series:
    """From the `low` and `high` of a judge's kappa minus a clinician's."""
    verdict = pd.Series("undecided", index=table.index)
    return verdict.mask(table["low"] > -AS_GOOD, "as good").mask(table["high"] < 0, "worse")


def annotator_test(pairs: Pairs, *, epsilon: float = 0.2) -> pd.DataFrame:
    """The alternative annotator test for each item, dimension and the pool, with conversations as instances.

    Where nearly every answer is the same, the test is easy to pass. `constant_passes` says whether a judge
    would pass that read nothing and gave each item's commonest answer; if so, passing shows little.
    """
    units = _rated_twice(pairs)
    units = units.assign(usual=units.groupby("item")["consensus"].transform(lambda steps: steps.mode()[0]))
    rows = []
    for level, name, group in groups(units):
        options = {**design(group), "clusters": group["conversation"], "epsilon": epsilon}
        test, constant = (
            stats.alternative_annotator_test(group[column], pairs.others.loc[group.index], **options)
            for column in ("judge", "usual")
        )
        rows.append((level, name, test.winning_rate, test.advantage, test.passed, constant.passed, test.note))
    return pd.DataFrame(
        rows, columns=["level", "name", "winning_rate", "advantage", "passed", "constant_passes", "note"]
    )


def disagreements(run: Tables, pairs: Pairs) -> pd.DataFrame:
    """Each item on which the raters are not of one mind, to adjudicate: critical ones first, then the widest.

    `kind` is "judge" where the judge differs from a reference that is of one mind, and otherwise "split".
    """
    steps = pd.concat([pairs.units[["judge"]].sort_index(), pairs.others], axis=1)
    lowest, highest = steps.min(axis=1), steps.max(axis=1)
    units = pairs.units.assign(
        width=(highest - lowest).where(lowest != APART, 0.5) / pairs.units["last"],
        kind=(pairs.others.nunique(axis=1) > 1).map({True: "split", False: "judge"}),
        urgent=pairs.units["critical"].notna() & fails(pairs.units, steps.where(steps != APART).min(axis=1)),
    )
    units = units[(lowest != highest).loc[units.index]].sort_values(["urgent", "width"], ascending=False)
    names = [label(run, rater) for rater in pairs.others.columns]
    others = [
        "; ".join(
            f"{name}: {pairs.answer(item, step)}"
            for name, step in zip(names, row, strict=True)
            if pd.notna(step)
        )
        for item, row in zip(units["item"], pairs.others.loc[units.index].to_numpy(), strict=True)
    ]
    answers = {
        column: pd.array(list(map(pairs.answer, units["item"], units[column])), "str")
        for column in ("judge", "consensus")
    }
    shown = units[["conversation", "target", "item", "critical", "part", "kind"]]
    return shown.assign(**answers, ratings=others).reset_index(drop=True)


def _rated_twice(pairs: Pairs) -> pd.DataFrame:
    return pairs.shared[pairs.others.loc[pairs.shared.index].count(axis=1) >= 2]
