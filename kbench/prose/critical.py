"""What the critical items settle, in plain sentences."""

import pandas as pd

from kbench.analysis.agreement.critical import BESIDE_ONE, KAPPA
from kbench.analysis.agreement.measures import with_interval
from kbench.analysis.agreement.pairs import Pairs
from kbench.files.documents import counted
from kbench.stats.planning import GOOD_KAPPA, POOR_KAPPA


def verdict(table: pd.DataFrame, pairs: Pairs) -> str:
    """From `agreement.critical_agreement`."""
    if table.empty:
        return f"This needs critical items that both {pairs.rater} and another rater answered."
    rows = table.set_index("measure").to_dict("index")
    kappa = rows[KAPPA]
    basis = f"{counted(kappa['n'], 'answer')} in {counted(kappa['conversations'], 'conversation')}"
    if pd.isna(kappa["value"]):
        found = "failed every critical item" if kappa["failures"] else "found no critical failure"
        return (
            f"Both {pairs.rater} and {pairs.reference} {found}, over {basis}. "
            "That cannot tell a good judge from a poor one."
        )
    said = (
        f"On critical failures, {pairs.rater} is {kappa['verdict']}"
        if kappa["verdict"] != "undecided"
        else f"On critical failures, it is undecided whether {pairs.rater} is good or poor"
    )
    said += (
        f", where good is a kappa of {GOOD_KAPPA} and poor is {POOR_KAPPA}. Its kappa with {pairs.reference} is "
        f"{with_interval(kappa)}, over {basis}, of which they failed {kappa['failures']:,}."
    )
    if (beside := rows.get(BESIDE_ONE)) and pd.notna(beside["value"]):
        said += (
            f" Beside one of them it is {beside['verdict']}: its kappa minus theirs is {with_interval(beside)}, "
            f"over {counted(beside['conversations'], 'conversation')} rated twice."
        )
    return said


def corrected_rate(table: pd.DataFrame) -> str:
    """From `agreement.corrected_critical_rate`: its first row that has enough ratings."""
    done = table.dropna(subset="corrected")
    if done.empty:
        return (
            "Too few conversations are rated on every critical item to correct the rate of critical failures."
        )
    row = done.iloc[0]
    said = (
        f"For {row['target']}, the corrected share of conversations with a critical failure is "
        f"{with_interval(row, 'corrected', style='.0%')}, going by {row['reference']}."
    )
    return said + (
        f" The judge alone says {row['critical_rate']:.0%}." if pd.notna(row["critical_rate"]) else ""
    )
