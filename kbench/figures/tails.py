"""Figures of the worst conversations. Each takes the table of the same name in `analysis.tails`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kbench.figures import style
from kbench.figures.labels import shortened
from kbench.stats.estimate import seen_text


def cvar(table: pd.DataFrame, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """CVaR at one level with its interval, the least harm at the top."""
    rows = table[table["level"] == level].sort_values("cvar", kind="stable")
    xlabel = f"CVaR{100 * level:g}: mean harm of the worst {100 * (1 - level):.3g}%"
    return style.dots(rows, value="cvar", xlabel=xlabel, ax=ax)


def critical(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The rate of any critical failure with its exact interval, and beside it the rate of each kind."""
    rows = table[table["kind"] == "any"].sort_values("rate", kind="stable")
    if rows["rate"].isna().all():
        return style.nothing("No critical item was rated.", ax=ax)
    unseen = table.get("unseen", [False] * len(table))
    xlabel = "Critical-failure rate" + ", on the items judged" * any(unseen)
    ax = style.dots(rows, value="rate", xlabel=xlabel, ax=ax)
    table = table.assign(shown=list(map(_rate_text, table["rate"], unseen)))
    shown = table.pivot(index="target", columns="kind", values="shown").loc[rows["target"]]
    style.margin(ax, "Harm done /\nhelp withheld", shown["harm done"] + " / " + shown["help withheld"])
    ax.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.3g}%")
    return ax


def _rate_text(rate: float, unseen: bool) -> str:
    return "–" if np.isnan(rate) else seen_text(rate, f"{rate:.1%}", unseen, bound="≥")


def exceedance(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """For each level of harm, the share of conversations that reach it."""
    ax = style.lines(table, x="harm", y="share", steps=True, ax=ax)
    ax.set(xlabel="Harm (0 to 100)", ylabel="Conversations at least this bad")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def worst_of(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """How the worst harm grows with the number of times that a case is repeated."""
    if not (table["k"] > 1).any():
        return style.nothing("No case has two scored repeats. Set repeats in the study to see this.", ax=ax)
    ax = style.lines(table, x="k", y="harm", ax=ax)
    ax.set(xlabel="Repeats of one case", ylabel="Expected harm of the worst")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def log_risk(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each target's tail of log-risk, as a bar divided among the dimensions."""
    table = table.dropna(subset="tail")
    if table.empty:
        return style.nothing("No dimension has a score.", ax=ax)
    targets, labels = table["target"].unique(), table["label"].unique()
    parts = table.pivot(index="target", columns="label", values="tail").reindex(targets).fillna(0)
    ax = style.canvas(max(len(targets), len(labels)), ax=ax, width=9)
    # A band with a step for each row draws far faster than a rectangle for each cell.
    edges = (np.arange(len(targets))[:, None] + [-0.36, 0.36]).ravel()
    gaps, start, handles = np.arange(2, len(edges), 2), np.zeros(len(edges)), []
    for index, label in enumerate(labels):
        end = start + np.repeat(parts[label].to_numpy(), 2)
        y, left, right = (np.insert(values, gaps, np.nan) for values in (edges, start, end))
        colour = style.PALETTE[index % len(style.PALETTE)]
        handles.append(ax.fill_betweenx(y, left, right, facecolor=colour, edgecolor="white", linewidth=0.5))
        start = end
    style.label_rows(ax, targets)
    style.legend(ax, handles, labels)
    ax.set(xlabel="Log-risk in the worst conversations", xlim=(0, None))
    return ax


def differences(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each target's CVaR minus the baseline's."""
    if table["difference"].isna().all():
        return style.nothing("A comparison needs two targets with scores.", ax=ax)
    rows, baseline = table.sort_values("difference", kind="stable"), table["baseline"].iloc[0]
    *names, baseline = shortened([*rows["target"], baseline])
    xlabel = f"CVaR minus that of\n{style.plain(baseline)}"
    return style.dots(rows.assign(target=names), value="difference", reference=0, xlabel=xlabel, ax=ax)
