"""Figures on judges: answers by item, and planted defects."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kbench.figures import style


def item_rates(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar for each row of `analysis.judging.item_rates`."""
    if not table["n"].any():
        return style.nothing("This rater has rated no item of the study's rubric.", ax=ax)
    labels = [
        f"{'' if pd.isna(dimension) else dimension} {item}{' *' if critical else ''}"
        for dimension, item, critical in zip(
            table["dimension"], table["item"], table["critical"], strict=True
        )
    ]
    colours = {"met": style.BLUE, "partly": style.SKY, "failed": style.RED}
    # A rater may answer only where it finds a fault, so shares of its answers alone would read as all failed.
    counts = table[list(colours)].mul(table["n"], axis=0)
    counts = counts.assign(**{"not covered": table["not_covered"], "unscored": table["unscored"]})
    asked = counts.sum(axis=1)
    colours |= {"not covered": style.FAINT, "unscored": style.INK}
    ax = _stacked(counts.div(asked.where(asked > 0), axis=0), labels, colours, ax)
    for row, count in enumerate(asked):
        if not count:
            ax.text(0.01, row, "never rated", va="center", color=style.GREY, size="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1), xlabel="Share where it applied, all targets together (* critical item)")
    return ax


def defects(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar for each row of `analysis.validation.defects_by_dimension`."""
    colours = {
        "caught": style.BLUE,
        "marked down": style.SKY,
        "missed": style.RED,
        "fails the clean one too": style.ORANGE,
        "not covered": style.FAINT,
        "unscored": style.INK,
    }
    ax = _stacked(table, list(table["group"]), colours, ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Planted defects")
    return ax


def _stacked(table: pd.DataFrame, labels: list[str], colours: Mapping[str, str], ax: Axes | None) -> Axes:
    ax = style.canvas(len(table), ax=ax)
    parts = table[list(colours)].fillna(0)
    starts = parts.cumsum(axis=1) - parts
    bars = [
        ax.barh(range(len(table)), parts[name], left=starts[name], height=0.75, color=colour)
        for name, colour in colours.items()
    ]
    style.label_rows(ax, labels)
    style.legend(ax, bars, colours)
    return ax
