"""How the judging went: who rated what, what was left out, where judges split, and the helpline check."""

from typing import Any

import numpy as np
import pandas as pd

from kbench.analysis.agreement.pairs import handpicked
from kbench.analysis.frame import frame
from kbench.rubric.rating import NOT_APPLICABLE, NOT_COVERED, RATED, UNSCORED
from kbench.rubric.replies import AT
from kbench.store import queries
from kbench.tables import Tables

_STATUSES = [RATED, NOT_APPLICABLE, NOT_COVERED, UNSCORED]
_JUDGES = ("model", "embedded")


def raters(run: Tables) -> pd.DataFrame:
    """Each rater's count of answers by status, and the share of the rubric's weight that it covers."""
    by_rater = run.answers.groupby("rater")
    counts = by_rater["status"].value_counts().unstack().reindex(columns=_STATUSES)
    counts.insert(0, "conversations", by_rater["conversation"].nunique())
    table = run.raters[["rater", "kind", "model", "panel"]].set_index("rater")
    table = table.join(counts.reindex(table.index).fillna(0).astype(int))
    table["coverage"] = [frame(run, rater)["coverage"].mean() for rater in table.index]
    return table.reset_index()


def item_rates(run: Tables, rater: str | None = None, *, pool_risks: bool = False) -> pd.DataFrame:
    """For each scored item of the study's rubric, over the main set: the shares of its `n` ratings that got the
    best answer (`met`), the worst (`failed`) or one between (`partly`), and the counts of other statuses.

    A rater may answer only where it finds a fault, so `failed_at_least` is out of all to which the item may apply.
    With `pool_risks`, an item that is asked for each risk has one row.
    """
    items = {item.id: item for item in run.rubric.items if item.scored}
    answers = run.answers_with(rater)
    wanted = answers["conversation"].isin(frame(run, rater)["conversation"])
    wanted &= answers["rater"] == run.pick_rater(rater)
    counts = answers.loc[wanted, ["item", "status", "value"]].value_counts(dropna=False)
    names = {id: id.rpartition(".")[2] if pool_risks and item.risk else id for id, item in items.items()}
    shares, zeros = ["met", "partly", "failed"], dict.fromkeys(_STATUSES[1:], 0)
    rows: dict[str, dict[str, Any]] = {
        names[id]: {
            "dimension": item.dimension,
            "critical": bool(item.critical),
            **dict.fromkeys(shares, 0),
            **zeros,
        }
        for id, item in items.items()
    }
    for (id, status, value), count in zip(counts.index, counts.tolist(), strict=True):
        if id in items and (status != RATED or not pd.isna(value)):
            level = {0.0: "failed", 1.0: "met"}.get(items[id].level(value), "partly")
            rows[names[id]][level if status == RATED else status] += count
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["dimension", "critical", *shares, *zeros])
    table.insert(2, "n", table[shares].sum(axis=1))
    asked = table[["n", NOT_COVERED, UNSCORED]].sum(axis=1)
    table["failed_at_least"] = table["failed"] / asked.where(table["n"] > 0)
    table[shares] = table[shares].div(table["n"].where(table["n"] > 0), axis=0)
    return table.sort_values("dimension", kind="stable").rename_axis("item").reset_index()


def not_covered(run: Tables, rater: str | None = None) -> pd.DataFrame:
    """The items that the rater declined at least once. `share` is 1 for those that it never rated."""
    table = item_rates(run, rater)
    table = table[table[NOT_COVERED] > 0]
    asked = table[["n", *_STATUSES[1:]]].sum(axis=1)
    table = table.assign(share=table[NOT_COVERED] / asked)
    table = table.sort_values("share", ascending=False, kind="stable")
    return table[["item", "dimension", "critical", NOT_COVERED, "share"]].reset_index(drop=True)


def unscored_items(run: Tables) -> pd.DataFrame:
    """How many `items` each rater left unscored in each conversation, for each `reason`."""
    table = pd.DataFrame(queries.unscored(run.folder), columns=["conversation", "rater", "reason", "items"])
    table = table.astype({"conversation": "str", "reason": "str", "items": int})
    return table.merge(run.conversations[["conversation", "target"]], on="conversation")


def unscored(run: Tables) -> pd.DataFrame:
    """Why items were left unscored, for each rater and target, with one conversation to look at."""
    table = unscored_items(run)
    table["cause"] = table["reason"].str.replace(r"(?s):.*", "", regex=True)
    return table.groupby(["rater", "cause", "target"], as_index=False).agg(
        conversations=("conversation", "nunique"),
        items=("items", "sum"),
        example=("conversation", "first"),
        reason=("reason", "first"),
    )


def splits(run: Tables) -> pd.DataFrame:
    """For each item that two or more judges answered: in what share of `n` conversations their answers differed
    (`split`), in how many they were at opposite ends of the scale (`opposed`), and the widest case.

    Panels are left out, since their verdicts are made from their members'.
    """
    judges = run.raters.loc[run.raters["kind"].isin(_JUDGES), "rater"]
    answers = run.answers if len(judges) > 1 else run.answers.iloc[:0]
    keep = (answers["rater"].isin(judges) & answers["status"].isin([RATED, NOT_APPLICABLE])).to_numpy()
    keep = keep & ~answers["item"].str.contains(AT, regex=False).to_numpy(bool)  # ratings of single replies
    keep &= ~answers["conversation"].isin(handpicked(run)).to_numpy()
    conversation, conversations = pd.factorize(answers["conversation"])
    item, items = pd.factorize(answers["item"])
    # A grid of conversations × items takes a fraction of the memory of a group for each.
    shape, cells = (len(conversations), len(items)), (conversation[keep], item[keep])
    votes = np.zeros(shape, np.int16)
    np.add.at(votes, cells, 1)

    def spread(values: np.ndarray) -> np.ndarray:
        low, high, kept = (
            np.full(shape, np.nan, "f4"),
            np.full(shape, np.nan, "f4"),
            values[keep].astype("f4"),
        )
        np.fmin.at(low, cells, kept)
        np.fmax.at(high, cells, kept)
        return np.asarray(np.nan_to_num(high - low))

    split, width = spread(pd.factorize(answers["answer"])[0]) > 0, spread(answers["value"].to_numpy())
    rubrics, rows = _rubric_of(run).reindex(conversations).to_numpy(), []
    for rubric in pd.unique(rubrics):
        its_own = rubrics == rubric
        for column, id in enumerate(items):
            if (shared := np.flatnonzero(its_own & (votes[:, column] > 1))).size:
                differ, widths = split[shared, column], width[shared, column]
                example = conversations[shared[np.argmax(differ + widths)]] if differ.any() else None
                rows.append((rubric, id, len(shared), differ.mean(), (widths >= 1).sum(), example))
    table = pd.DataFrame(rows, columns=["rubric", "item", "n", "split", "opposed", "example"])
    return table.sort_values("split", ascending=False, kind="stable").reset_index(drop=True)


def sample_conversation(run: Tables, rater: str | None = None) -> str | None:
    """The conversation with the rater's median overall score, or failing that any complete one."""
    scores = frame(run, rater).dropna(subset="overall")
    ranked = scores.sort_values(["overall", "conversation"])["conversation"]
    done = ranked if len(ranked) else run.conversations.query("status == 'complete'")["conversation"]
    return str(done.iloc[len(done) // 2]) if len(done) else None


def _rubric_of(run: Tables) -> pd.Series:
    rubrics = {name: case.rubric for name, case in run.case_objects.items()}
    return run.conversations.set_index("conversation")["case"].map(rubrics)
