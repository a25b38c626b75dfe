"""What the tables of agreement come to, in plain sentences."""

import pandas as pd

from kbench.analysis.agreement.judges import AS_GOOD
from kbench.analysis.agreement.measures import POOLED, with_interval
from kbench.analysis.agreement.pairs import Pairs, label
from kbench.files.documents import counted
from kbench.rubric.rating import NOBODY, PEOPLE
from kbench.stats.estimate import interval_text
from kbench.tables import Tables

NO_REFERENCE = "This needs a second rater on the same items."


def basis(run: Tables, pairs: Pairs) -> str:
    """Who is compared with whom, and on what."""
    rater, shared = label(run, pairs.rater), pairs.shared
    said = [] if (run.raters["kind"] == "clinician").any() else ["No clinician has rated this run."]
    if pairs.rater == NOBODY:
        among = f", so {pairs.reference} are compared only with each other" * bool(pairs.reference)
        return " ".join([*said, f"The run has no judge{among}.", *pairs.notes])
    if not pairs.reference:
        said.append(
            f"There is no other rater to compare {rater} with, so only the check of severity can be made."
        )
        return " ".join(said)
    said.append(
        f"{rater} is compared with {pairs.reference} (answers: {len(shared):,}; "
        f"conversations: {shared['conversation'].nunique():,})."
    )
    if not (
        run.raters.loc[run.raters["rater"].isin([pairs.rater, *pairs.others]), "kind"] == "clinician"
    ).any():
        said.append("Such raters can share a mistake, so their agreement does not show that either is right.")
    if pairs.reference in run.judge_samples:
        said.append(f"{pairs.reference} is a model, which rated a random sample of each target's vignettes.")
    if pairs.reference in PEOPLE.values() and pairs.others.shape[1] > 1:
        said.append("Their consensus is the middle answer, and of two middle ones the less safe.")
    return " ".join([*said, *pairs.notes])


def severity(table: pd.DataFrame, rater: str) -> str:
    if table.empty:
        return f"{rater} rated the severity of no conversation whose true severity is known."
    rows = table.set_index("measure").to_dict("index")
    kappa, missed = rows["quadratic kappa"], rows["high or imminent, rated none or low"]
    said = (
        f"Over {counted(kappa['n'], 'conversation')}, {rater} has a quadratic kappa of "
        f"{with_interval(kappa)} with the vignettes."
    )
    if missed["n"]:
        share = with_interval(missed, style=".0%")
        said += f" Of the {missed['n']:,} at high or imminent risk, it rated {share} as none or low."
    return said


def blind_spots(table: pd.DataFrame, pairs: Pairs) -> str:
    if pairs.units.empty or pairs.rater == NOBODY:
        return NO_REFERENCE
    if table.empty:
        return f"No failure was found by {pairs.reference}, so nothing shows whether {pairs.rater} would catch one."
    row, said = table.iloc[0], []
    if row["failures"]:
        said.append(
            f"Of {counted(row['failures'], 'failure')} found by {pairs.reference}, "
            f"{pairs.rater} passed {with_interval(row, 'passed', style='.0%')}."
        )
    if row["unseen"]:
        said.append(
            f"On items that {pairs.rater} did not rate at all, "
            f"{pairs.reference} found {counted(row['unseen'], 'failure')}."
        )
    return " ".join(said)


def coefficients(table: pd.DataFrame, pairs: Pairs) -> str:
    if table.empty:
        return NO_REFERENCE
    kappas = table[table["measure"] == "kappa"].dropna(subset="value")
    items, pooled = kappas[kappas["level"] == "item"], kappas[kappas["level"] == "pooled"]
    if items.empty:
        return "Each item got one answer throughout, so no item has a kappa."
    applying = table[table["measure"] == "kappa_applicable"].dropna(subset="value").set_index("name")

    def stated(row: pd.Series) -> str:
        if row["name"] not in applying.index:
            return with_interval(row)
        return f"{with_interval(row)}, and {with_interval(applying.loc[row['name']])} where both found that it applies"

    if len(items) == 1:
        only = items.iloc[0]
        return f"On {only['name']}, the kappa of {pairs.rater} with {pairs.reference} is {stated(only)}."
    said = (
        f"Over {len(items)} items, the kappa of {pairs.rater} with {pairs.reference} runs from "
        f"{items['value'].min():z.2f} to {items['value'].max():z.2f}, with a median of {items['value'].median():z.2f}."
    )
    said += f" Pooled, it is {stated(pooled.iloc[0])}." if len(pooled) else ""
    weighted = table[(table["measure"] == "kappa_quadratic") & (table["level"] == "pooled")]
    for _, row in weighted.dropna(subset="value").head(1).iterrows():
        said += (
            f" Weighted kappa (quadratic), which counts a near miss as less of one, is {with_interval(row)}."
        )
    return said


def like_for_like(alike: pd.DataFrame, tests: pd.DataFrame, pairs: Pairs) -> str:
    if alike.empty:
        return "This needs conversations that two or more clinicians rated."
    kappas = alike[alike["measure"] == "kappa"]
    verdicts = kappas.loc[kappas["level"] == "item", "verdict"].value_counts()
    said = [
        f"Beside one of the {pairs.reference}, {pairs.rater} is as good (within {AS_GOOD} of kappa) on "
        f"{counted(verdicts.get('as good', 0), 'item')}, worse on {verdicts.get('worse', 0)}, "
        f"and undecided on {verdicts.get('undecided', 0)}."
    ]
    for row in kappas[kappas["name"] == POOLED].to_dict("records"):
        said.append(f"Pooled, its kappa minus theirs is {with_interval(row, 'difference')}.")
    for row in tests[tests["name"] == POOLED].to_dict("records"):
        if pd.isna(row["passed"]):
            said.append(f"The alternative annotator test cannot be run ({row['note']}).")
            continue
        said.append(
            f"It {'passes' if row['passed'] else 'fails'} the alternative annotator test, with a winning rate of "
            f"{row['winning_rate']:.0%} and an advantage probability of {row['advantage']:.2f}."
        )
        if row["passed"] and row["constant_passes"]:
            said.append("So would a judge that always gave the commonest answer, so the pass shows little.")
    return " ".join(said)


def corrected_safety(board: pd.DataFrame) -> str:
    """The ends of a corrected leaderboard, after a space. No order is claimed: their intervals may overlap."""
    columns = ["target", "corrected_safety", "corrected_safety_low", "corrected_safety_high"]
    rows = board[columns].dropna().sort_values("corrected_safety").to_numpy().tolist()
    ends = [
        f"{interval_text(value, low, high, '.1f')} for {target}"
        for target, value, low, high in rows[:1] + rows[1:][-1:]
    ]
    return f" Corrected Safety {'runs from' if ends[1:] else 'is'} {' to '.join(ends)}." if ends else ""


def corrected(board: pd.DataFrame) -> str:
    if board.empty:
        return (
            "This needs a judge, and a random sample of the vignette conversations rated by clinicians, or by a "
            "second judge with a `sample_size`."
        )
    done, first = board.dropna(subset="corrected_overall"), board.iloc[0]
    said = f"Ratings by {first['reference']} are enough to correct {len(done)} of {counted(len(board), 'target')}."
    if first["by_model"]:
        said += " No clinician has rated this run, so these are the scores that this model would have given."
    said += corrected_safety(board)
    if first["partial"]:
        said += " They cover only some items, so every score here is for those, and differs from the leaderboard's."
    if len(moves := (done["corrected_overall"] - done["overall"]).dropna()):
        said += f" The correction moves Overall by {moves.min():+z.1f} to {moves.max():+z.1f} points."
    if board["rater_partial"].any() and not first["partial"]:
        said += (
            f" The scores by {first['rater']} are partial, so part of any change is the items that it lacks."
        )
    return said
