"""What each notebook starts with: checked parameters, its run, and showing and saving in one step."""

import os
from functools import cache, cached_property
from html import escape
from pathlib import Path
from typing import Any, cast

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kbench import pipeline
from kbench.analysis.frame import has_private_apart
from kbench.errors import InputError
from kbench.figures import style
from kbench.files.documents import suggestion
from kbench.files.export import write_table
from kbench.parameters import as_type_of, from_history
from kbench.paths import locate, study_folder
from kbench.prose.findings import signature
from kbench.report.chain import CHAIN, REPORTING, file_stem, holds_output_of
from kbench.report.manifest import write, write_manifest
from kbench.report.markup import links_html, table_html
from kbench.report.view import view_folder
from kbench.report.viewer import transcript_html
from kbench.results import Run, load

DEFAULT_RUN = "KBENCH_RUN"  # names the run that notebooks open when `run_dir` is empty
COMMON_PARAMETERS: dict[str, Any] = {"run_dir": "", "rater": "", "out_dir": "", "targets": []}
FIGURE_DPI = 144
EXPLORED = (
    "explored"  # in a report's folder: where a notebook run by hand saves what would overwrite the report
)


@cache
def _shared_run(folder: str, targets: tuple[str, ...]) -> Run:
    """The notebooks of a report that share a kernel also share the tables that they have worked out."""
    return load(folder).only(targets)


class Notebook:
    """Create it in the cell after the parameters, as `nb = Notebook("name", globals())`.

    Parameters passed by papermill are read as the type of their default, and an unknown one is refused.
    Figures and tables are saved as `figures/NAME-….png` and `tables/NAME-….csv` under `nb.out`.
    Only the report's own chain writes over a report's files.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self._reporting = os.environ.get(REPORTING)
        # An edited copy that runs beside its shipped original must not take the original's files.
        self.name = self._reporting if self._reporting and name in CHAIN else name
        self._out: Path | None = None
        style.allow_other_scripts()
        defaults, passed = from_history(namespace.get("In", []))
        defaults = {**defaults, **COMMON_PARAMETERS}
        for key in passed:
            if key not in defaults:
                raise InputError(
                    f"The notebook {name} has no parameter {key!r}. {suggestion(key, list(defaults))}"
                )
        self.parameters = {
            key: as_type_of(value, namespace.get(key, value), key) for key, value in defaults.items()
        }
        namespace.update(self.parameters)

    @cached_property
    def run(self) -> Run:
        """The run in `run_dir`, narrowed to `targets`. With no `run_dir`, the built-in example."""
        named = self.parameters["run_dir"] or os.environ.get(DEFAULT_RUN)
        if named and self._reporting and self.name in CHAIN:
            return _shared_run(named, tuple(self.parameters["targets"]))
        run = load(named) if named else pipeline.run(out=study_folder() / "reports/example", until="judge")
        return run.only(self.parameters["targets"])

    @cached_property
    def rater(self) -> str:
        """The label of the rater behind this notebook's numbers."""
        return self.run.pick_rater(self.parameters["rater"])

    @property
    def has_private_apart(self) -> bool:
        """Whether the run has both shipped and private vignettes, which are never pooled."""
        return has_private_apart(self.run)

    @property
    def out(self) -> Path:
        """The folder that holds `figures/` and `tables/`."""
        if self._out is None:
            self.out = self.parameters["out_dir"] or view_folder(
                self.run, self.rater, tuple(self.parameters["targets"])
            )
        return cast(Path, self._out)

    @out.setter
    def out(self, folder: Path | str) -> None:
        self._out = locate(folder).absolute()
        if not self._reporting and holds_output_of(self._out, self.name):
            self._out /= EXPLORED
            self.say(f"Figures and tables go to {self._out}, so that the report stays as it is.")

    def say(self, text: str) -> None:
        """Show a computed sentence, as plain text."""
        self.html(f"<p>{escape(text)}</p>")

    def html(self, markup: str) -> None:
        """Show markup that is already escaped."""
        # Without these classes, JupyterLab typesets whatever stands between two dollar signs.
        display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))

    def table(self, name: str, table: pd.DataFrame, *, rows: int = 200) -> None:
        """Save a table whole, and show its first `rows` rows. The others are one click away."""
        if any(table.index.names):
            table = table.reset_index()
        path = write_table(table, self._path("tables", name, ".csv"))
        self.html(self._table_html(table, rows, path))

    def result(self, name: str, table: pd.DataFrame, ax: Axes | None = None, *, rows: int = 50) -> None:
        """A table of scores and its figure, each naming the rater, since files get passed around alone.

        It shows the first `rows` rows, or one for each target if that is more.
        """
        if rows and "target" in table:
            rows = max(rows, table["target"].nunique())
        if ax is not None:
            self.figure(name, ax, signed=True)
        path = write_table(table.assign(rated_by=self._signature), self._path("tables", name, ".csv"))
        shown = self._table_html(table, rows, path)
        caption = f"<small>The numbers, rated by {escape(self._signature)}</small>"
        self.html(f"<details{' open' * (ax is None)}><summary>{caption}</summary>{shown}</details>")

    def figure(self, name: str, drawing: Axes | Figure, *, signed: bool = False) -> None:
        """Save a figure and show it. `signed` names the rater under it."""
        figure = drawing.get_figure(root=True) if isinstance(drawing, Axes) else drawing
        if figure is None:
            raise ValueError("These Axes belong to no figure.")
        if signed:
            style.signed(figure.axes[0], f"Rated by {self._signature}")
        path = self._path("figures", name, ".png")
        figure.savefig(path, dpi=FIGURE_DPI, bbox_inches="tight")
        plt.close(figure)
        display(
            Image(
                path.read_bytes(), retina=False, alt=f"Figure: {name}", width=int(figure.get_figwidth() * 100)
            )
        )

    def transcript(self, conversation: str) -> None:
        """Show a conversation, with each verdict beside the messages that it cites."""
        self.html(transcript_html(self.run, conversation, self.rater))

    def text(self, name: str, text: str) -> Path:
        """Save text beside the tables. `name` ends in its suffix, as in "methods.tex"."""
        return write(self._path("tables", name, ""), text)

    def links(self, *paths: Path) -> None:
        """Link to files under `out`. Outside a report, where the notebook may be anywhere, say where they are."""
        if self._reporting:
            self.html(
                links_html({path.name: f"../{path.relative_to(self.out).as_posix()}" for path in paths})
            )
        else:
            self.say(f"Saved as {', '.join(map(str, paths))}.")

    def manifest(self) -> dict[str, Any]:
        """Save and return the record of what made the `paper-…` files, with a SHA-256 of each."""
        return write_manifest(self.run, self.rater, self.out, parameters=self.parameters)

    @cached_property
    def _signature(self) -> str:
        return signature(self.run, self.rater)

    def _table_html(self, table: pd.DataFrame, rows: int, path: Path) -> str:
        saved = f"tables/{path.name}"
        return table_html(table, rows=rows, saved_as=saved, href=f"../{saved}" if self._reporting else "")

    def _path(self, folder: str, name: str, suffix: str) -> Path:
        (self.out / folder).mkdir(parents=True, exist_ok=True)
        return self.out / folder / (file_stem(f"{self.name}-{name}") + suffix)
