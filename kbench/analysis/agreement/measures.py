"""Every coefficient for a set of ratings: by item, by dimension and pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kbench import stats
from kbench.analysis.agreement.pairs import APART
from kbench.stats.estimate import Estimate, interval_text

COLUMNS = ["level", "name", "measure", "value", "low", "high", "n", "conversations", "note"]
POOLED = "all items"
MEASURES = {
    "raw": "Raw agreement",
    "within_one": "Within one step",
    "kappa": "Cohen's kappa",
    "kappa_linear": "Linear kappa",
    "kappa_quadratic": "Quadratic kappa",
    "fleiss": "Fleiss' kappa",
    "alpha": "Krippendorff's alpha",
    "alpha_ordinal": "Ordinal alpha",
    "ac1": "Gwet's AC1",
    "ac2": "Gwet's AC2",
    "icc": "ICC(A,1)",
    "icc_consistency": "ICC(C,1)",
    "icc_one_way": "ICC(1,1)",
    "bias": "Bias",
}
# With the measures that are given only where someone answered "not applicable".
LABELS = MEASURES | {
    "kappa_applicable": "Kappa where it applies",
    "fleiss_applicable": "Fleiss' where it applies",
    "alpha_applicable": "Alpha where it applies",
}
_Pending = dict[str, partial[Estimate]]  # each is resampled only if it is asked for


def groups(units: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Level, name and units of each item, each dimension and the pool. Only scored items are pooled."""
    for name, rows in units.groupby("item", sort=False):
        yield "item", str(name), rows
    scored = units[units["scored"]]
    for name, rows in scored.groupby("dimension"):
        yield "dimension", str(name), rows
    if len(scored):
        yield "pooled", POOLED, scored


def design(units: pd.DataFrame) -> dict[str, Any]:
    """How these units were sampled, as options for any function in `stats`."""
    return {
        "clusters": pd.factorize(units["cluster"])[0],
        "probabilities": units["probability"].to_numpy(float),
    }


def measure_all(
    units: pd.DataFrame,
    steps: pd.DataFrame,
    *,
    values: Sequence[float] | None = None,
    ordered: bool = True,
    step: float | None = None,
    seed: int = 0,
    measures: Sequence[str] = tuple(LABELS),
) -> pd.DataFrame:
    """A row for each group and measure. `steps` has a column for each rater, and the index of `units`.

    Steps are spread evenly over each unit's own scale, or else stand at `values`, where `step` can say how
    far apart two answers may be and still count as within one step.
    """
    rows = []
    for level, name, group in groups(units):
        table = steps.loc[group.index].dropna(axis=1, how="all")
        paired = table.notna().sum(axis=1) >= 2
        if not paired.any():
            continue
        group, table = group[paired], table[paired].dropna(axis=1, how="all")
        found = _nominal(group, table, ordered, seed) | _where_it_applies(group, table, seed)
        if ordered:
            found |= _ordered(group, table, values, step, seed)
        shared = {"level": level, "name": name, "conversations": group["conversation"].nunique()}
        rows += [{**shared, "measure": key, **asdict(found[key]())} for key in measures if key in found]
    return pd.DataFrame(rows, columns=COLUMNS)


def readable(
    table: pd.DataFrame, measures: Sequence[str] = tuple(MEASURES), *, digits: int = 2
) -> pd.DataFrame:
    """A table of measures for reading: a row for each group, and each value with its interval as text."""
    groups = table.groupby(["level", "name"], sort=False)
    shown = groups[["n", "conversations"]].max()
    for measure in measures:
        rows = table[table["measure"] == measure].set_index(["level", "name"])
        if len(rows):
            cells = [with_interval(row, style=f"z.{digits}f") for row in rows.to_dict("records")]
            shown[LABELS[measure]] = pd.Series(cells, index=rows.index)
    return shown.fillna("–").reset_index()


def with_interval(row: Any, value: str = "value", *, style: str = "z.2f") -> str:
    """A row's figure, with its `low` and `high` where it has them."""
    return interval_text(row[value], row["low"], row["high"], style)


def _places(units: pd.DataFrame, steps: pd.DataFrame) -> tuple[pd.DataFrame, list[float]]:
    """Steps as positions from 0 to 1, which items with scales of different lengths can share."""
    scale = sorted({step / max(last, 1) for last in set(units["last"]) for step in range(last + 1)})
    given, last = steps.to_numpy(float), np.maximum(units["last"].to_numpy(float), 1)
    return pd.DataFrame(np.where(given == APART, APART, given / last[:, None])), scale


def _nominal(units: pd.DataFrame, steps: pd.DataFrame, ordered: bool, seed: int) -> _Pending:
    table, scale = _places(units, steps)
    options = {**design(units), "seed": seed}
    found = {
        "raw": partial(stats.raw_agreement, table, **design(units)),
        "fleiss": partial(stats.fleiss_kappa, table, **options),
        "alpha": partial(stats.krippendorff_alpha, table, **options),
        "ac1": partial(stats.gwet_ac, table, scale=scale if ordered else None, apart=APART, **options),
    }
    if table.shape[1] == 2:
        found["kappa"] = partial(stats.cohen_kappa, table.iloc[:, 0], table.iloc[:, 1], **options)
    return found


def _where_it_applies(units: pd.DataFrame, steps: pd.DataFrame, seed: int) -> _Pending:
    """Agreeing that an item does not apply is easy, and can hide that raters agree on nothing where it does."""
    rated = steps.mask(steps == APART)
    applies = rated.count(axis=1) >= 2
    if not (applies.any() and (steps == APART).any(axis=None)):
        return {}
    table, options = _places(units[applies], rated[applies])[0], {**design(units[applies]), "seed": seed}
    if table.shape[1] == 2:
        return {"kappa_applicable": partial(stats.cohen_kappa, table.iloc[:, 0], table.iloc[:, 1], **options)}
    return {
        "fleiss_applicable": partial(stats.fleiss_kappa, table, **options),
        "alpha_applicable": partial(stats.krippendorff_alpha, table, **options),
    }


def _ordered(
    units: pd.DataFrame, steps: pd.DataFrame, values: Sequence[float] | None, step: float | None, seed: int
) -> _Pending:
    table, scale = _places(units, steps)
    if values is not None:
        # Measured from the least, so that no answer lands on APART.
        scale = [value - min(values) for value in values]
        table = steps.apply(lambda column: column.map({APART: APART, **dict(enumerate(scale))}))
    options = {**design(units), "seed": seed}
    weighted = {"scale": scale, "apart": APART, **options}
    rated = pd.DataFrame(np.where(steps.to_numpy() == APART, np.nan, table))
    found = {
        "within_one": partial(
            stats.raw_agreement,
            table if step else steps,
            within=(step or 1) + 1e-9,
            apart=APART,
            **design(units),
        ),
        "alpha_ordinal": partial(stats.krippendorff_alpha, rated, level="ordinal", **options),
        "ac2": partial(stats.gwet_ac, table, weights="quadratic", **weighted),
    }
    if table.shape[1] == 2:
        for weights in ("linear", "quadratic"):
            found[f"kappa_{weights}"] = partial(
                stats.cohen_kappa, table.iloc[:, 0], table.iloc[:, 1], weights=weights, **weighted
            )
        if "gap" in units and units["gap"].notna().any():
            found["bias"] = partial(stats.mean, units["gap"], **design(units))
    if table.notna().all(axis=None):
        found["icc"] = partial(stats.icc, rated, **options)
        found["icc_consistency"] = partial(stats.icc, rated, form="C,1", **options)
    else:
        found["icc_one_way"] = partial(
            stats.icc, _usual_count(rated, int(table.count(axis=1).mode()[0])), form="1,1", **options
        )
    return found


def _usual_count(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` ratings of each unit, whoever gave them."""
    gaps_last = table.isna().to_numpy().argsort(axis=1, kind="stable")
    return pd.DataFrame(np.take_along_axis(table.to_numpy(), gaps_last[:, :count], axis=1))
