"""Figures of agreement: coefficients, confusion matrices, corrected scores and published results."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kbench.analysis.agreement.measures import MEASURES
from kbench.figures.style import INK, USUAL_LABEL, canvas, dots, named, nothing, plain


def coefficients(
    table: pd.DataFrame, *, measures: tuple[str, ...] = ("kappa", "ac1"), ax: Axes | None = None
) -> Axes:
    """Some measures from a table of agreement, a row for each item or dimension."""
    shown = table[table["measure"].isin(measures)]
    shown = shown.assign(measure=shown["measure"].map(MEASURES))
    hue = "measure" if len(measures) > 1 else None
    label = (
        f"{'Agreement' if hue else MEASURES[measures[0]]} (0 is chance, 1 is perfect), with its 95% interval"
    )
    return dots(shown, label="name", hue=hue, reference=0, xlabel=label, ax=ax)


def confusion(table: pd.DataFrame, *, reference: str, judge: str, ax: Axes | None = None) -> Axes:
    """Counts of `reference` answers (rows) against `judge` answers (columns), shaded by share of the row."""
    if not table["count"].any():
        return nothing(ax=ax)
    counts = table.pivot_table("count", "reference", "judge", aggfunc="sum", fill_value=0, sort=False)
    counts = counts.rename(index=_answer, columns=_answer)
    side = 1.5 + 0.65 * len(counts)
    ax = canvas(ax=ax, width=side + 0.8, height=side - 0.4)
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    sns.heatmap(
        shares, annot=counts, fmt=",.0f", cmap="Blues", vmin=0, vmax=1, cbar=False, linewidths=1, ax=ax
    )
    ylabel, xlabel = named([reference, judge], room=USUAL_LABEL)
    ax.set(ylabel=ylabel, xlabel=xlabel)
    ax.tick_params(rotation=0, length=0)
    return ax


def rates(
    table: pd.DataFrame,
    *,
    label: str,
    value: str = "value",
    hue: str | None = None,
    xlabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Shares from 0 to 100%, such as sensitivities or blind spots."""
    ax = dots(table, label=label, value=value, hue=hue, xlabel=xlabel, ax=ax)
    if ax.axison:
        ax.set_xlim(-0.02, 1.02)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def bias(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A judge's lead over its reference, by group."""
    names = table["group"].where(table["by"].isin(["all", "target"]), table["by"] + ": " + table["group"])
    label = "Judge minus reference, in points of 100 (right of 0 is lenient)"
    return dots(table.assign(name=names), label="name", reference=0, xlabel=label, ax=ax)


def like_for_like(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """How far the judge's kappa is from that of a left-out rater."""
    label = "The judge's kappa minus a left-out rater's (left of 0 is worse)"
    return dots(
        table[table["measure"] == "kappa"], label="name", value="difference", reference=0, xlabel=label, ax=ax
    )


def corrected(board: pd.DataFrame, *, value: str = "overall", ax: Axes | None = None) -> Axes:
    """Each target's corrected score, beside the judge's own and, for Overall, the sample's alone."""
    if board[f"corrected_{value}"].isna().all():
        return nothing("No target has enough rated conversations for a corrected score.", ax=ax)
    reference = board["reference"].iloc[0]
    board = board.sort_values(f"corrected_{value}", ascending=False, kind="stable")
    names = {
        value: f"{board['rater'].iloc[0]} alone{' (partial)' if board['rater_partial'].any() else ''}",
        f"corrected_{value}": f"corrected by {reference}",
        f"reference_{value}": f"{reference} alone",
    }
    series = [
        board.reindex(columns=["target", column, f"{column}_low", f"{column}_high"])
        .set_axis(["target", "value", "low", "high"], axis=1)
        .assign(source=name)
        for column, name in names.items()
        if column in board
    ]
    label = value.title() + f" (partial: {plain(reference)} rated only some items)" * bool(
        board["partial"].any()
    )
    return dots(pd.concat(series), hue="source", xlabel=label, ax=ax)


def against_published(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Recomputed alphas with their intervals, and a mark at each published one."""
    alphas = table[table["measure"] == "alpha"].reset_index(drop=True)
    ax = dots(
        alphas, label="name", xlabel="Krippendorff's alpha between clinicians, with its 95% interval", ax=ax
    )
    for row, figure in alphas["published"].dropna().reset_index().to_numpy():
        ax.plot(figure, row, "|", color=INK, markersize=13)
        ax.annotate(
            f"published {figure}",
            (figure, row),
            (0, 9),
            textcoords="offset points",
            ha="center",
            size="small",
        )
    return ax


def heat_maps(panels: Mapping[str, pd.DataFrame], *, columns: int = 2) -> Figure:
    """Titled panels of coefficients from 0 to 1, each a table of `judge`, `attribute` and `value`."""
    rows = -(-len(panels) // columns)
    figure, grid = plt.subplots(
        rows,
        columns,
        figsize=(1.4 + 3.3 * columns, 3 * rows),
        sharey=True,
        squeeze=False,
    )
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.04)
    for ax, (title, table) in zip(grid.flat, panels.items(), strict=False):
        values = table.pivot_table("value", "attribute", "judge", sort=False)
        sns.heatmap(
            values, annot=True, fmt=".3f", cmap="Blues", vmin=0, vmax=1, cbar=False, linewidths=1, ax=ax
        )
        ax.set(title=plain(title), xlabel="", ylabel="")
        ax.tick_params(rotation=0, length=0)
    return figure


def _answer(answer: str) -> str:
    return plain(answer).replace("not_applicable", "not\napplicable")
