"""Reports for one run or many, side by side, skipping what is up to date."""

import logging
import os
import shlex
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from kbench.errors import ON_COMMAND_LINE, InputError, resumable
from kbench.parameters import listed
from kbench.paths import locate
from kbench.progress import progress
from kbench.report.chain import EXPLORER, FRONT_PAGE, Outcome, chain, is_up_to_date, recipe, run_notebook
from kbench.report.explorer import write_explorer
from kbench.report.hint import warn_of_new_notebooks
from kbench.report.page import Contents, front_page_contents, write_front_page
from kbench.report.view import View, view_folder
from kbench.rubric.rating import JUDGES
from kbench.store import FILE_NAME, locked
from kbench.tables import Tables
from kbench.trust import is_trusted, untrusted_links
from kbench.trust import trust as record_trust
from kbench.workers import no_imports_from, workers

DEFAULT_JOBS = min(4, os.cpu_count() or 1)


@resumable()
def make_reports(
    runs: Tables | Path | str | Iterable[Tables | Path | str],
    *,
    rater: str | None = None,
    each: str | Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    trust: bool = False,
) -> pd.DataFrame:
    """Run the notebook chain and write `index.html` for each run, and return what became of every notebook.

    `each` may hold "target" and "judge", for one report for each of them under the run's `views/`.
    `scheduler` is the address of a Dask cluster whose workers see the same folders. `force` remakes everything.
    A run's own notebooks are "skipped" unless its study was run here by this user, or `trust` accepts them as they are.
    """
    each = [word for words in ([each] if isinstance(each, str) else each) for word in listed(words)]
    if unknown := set(each) - {"target", "judge"}:
        raise InputError(f"--each takes target or judge, not {unknown.pop()!r}.")
    given = [runs] if isinstance(runs, Tables | Path | str) else runs
    loaded = [Tables(run.folder if isinstance(run, Tables) else locate(run, FILE_NAME)) for run in given]
    chains: dict[View, list[Path]] = {}
    skipped: dict[Path, list[Path]] = {}
    for run in loaded:
        own, skipped[run.folder] = _vetted(run, trust=trust)
        warn_of_new_notebooks(run)
        chains |= dict.fromkeys(_views(run, rater, each), chain(own, run))
    with ExitStack() as stack:
        stack.enter_context(no_imports_from([run.folder for run in loaded]))
        for view in chains:
            stack.enter_context(locked(view.out, "report"))
        executor = stack.enter_context(workers(jobs or DEFAULT_JOBS, scheduler))
        bar = stack.enter_context(
            progress("Reporting", sum(len(paths) + 2 for paths in chains.values()), "page")
        )
        outcomes: dict[View, dict[str, Outcome]] = {view: {} for view in chains}
        running: dict[Future[Outcome], tuple[View, str]] = {}

        def settle(view: View, outcome: Outcome) -> None:
            outcomes[view][outcome.name] = outcome
            if outcome.error:
                logging.getLogger("kbench").warning(
                    "%s: %s failed: %s", view.out, outcome.name, outcome.error
                )
            bar.update()

        def collect(futures: list[Future[Outcome]]) -> None:
            for future in as_completed(futures):
                view, name = running.pop(future)
                try:
                    settle(view, future.result())
                except Exception as error:  # a kernel that died, or a file that is no notebook
                    settle(view, Outcome(view.out, name, "failed", f"{type(error).__name__}: {error}"))

        # One front page would keep the other workers waiting at the end, so its slow part goes first.
        early: dict[View, Future[Contents]] = {}
        for view, paths in chains.items():
            for path in paths:
                if not path.is_file():
                    settle(view, Outcome(view.out, path.stem, "failed", f"{path} does not exist"))
                elif (
                    is_up_to_date(view, path.stem, made_from := recipe(view, path.read_bytes())) and not force
                ):
                    settle(view, Outcome(view.out, path.stem, "up to date"))
                else:
                    if len(chains) == 1 and view.is_small and not early:
                        early[view] = executor.submit(front_page_contents, view)
                    running[executor.submit(run_notebook, view, path, made_from)] = view, path.stem
        notebooks = list(running)
        for view in chains:  # nothing waits for an explorer, so it is made beside the front page
            if is_up_to_date(view, EXPLORER, made_from := recipe(view)) and not force:
                settle(view, Outcome(view.out, EXPLORER, "up to date"))
            else:
                running[executor.submit(write_explorer, view, made_from)] = view, EXPLORER
        collect(notebooks)
        for view, paths in chains.items():
            errors = {path.stem: outcomes[view][path.stem].error for path in paths}
            made_from = recipe(view, errors)
            fresh = all(outcomes[view][name].status == "up to date" for name in errors)
            if fresh and is_up_to_date(view, FRONT_PAGE, made_from):
                settle(view, Outcome(view.out, FRONT_PAGE, "up to date"))
            else:
                # Contents that failed are worked out again, to fail as the page's own.
                contents = early[view].result() if view in early and not early[view].exception() else None
                running[executor.submit(write_front_page, view, errors, made_from, contents)] = (
                    view,
                    FRONT_PAGE,
                )
        collect(list(running))
    rows = [
        asdict(outcome)
        for view, paths in chains.items()
        for outcome in (
            *(outcomes[view][path.stem] for path in paths),
            *(Outcome(view.out, path.stem, "skipped") for path in skipped[view.run]),
            _as_one(outcomes[view][FRONT_PAGE], outcomes[view][EXPLORER]),
        )
    ]
    return pd.DataFrame(rows, columns=["report", "name", "status", "error"])


def _as_one(front: Outcome, explorer: Outcome) -> Outcome:
    """The front page's row speaks for the explorer too, to which its numbers lead."""
    if front.error or explorer.status == "up to date":
        return front
    return replace(explorer, name=front.name, error=explorer.error and f"{explorer.name}: {explorer.error}")


def _vetted(run: Tables, *, trust: bool) -> tuple[list[Path], list[Path]]:
    """The run's own notebooks that may be executed, and those that may not. A link that nobody trusted is refused."""
    listed_there = [Path(path).absolute() for path in run.study.get("notebooks", [])]
    if trust:
        record_trust(run.folder, listed_there, through_edits=False)
    step = (
        f"kbench report {shlex.quote(str(run.folder))} --trust"
        if ON_COMMAND_LINE.get()
        else f"kbench.make_reports({str(run.folder)!r}, trust=True)"
    )
    if links := untrusted_links(run.folder):
        raise InputError(
            f"A report would write through a link: {_quoted(links)}. Remove it, or if you made it, run: {step}"
        )
    skipped = [path for path in listed_there if not is_trusted(run.folder, path)]
    if skipped:
        logging.getLogger("kbench").warning(
            "Skipped %s. A run's own notebooks can do all that you can, and you have not trusted these as they are. "
            "To do so, run: %s",
            _quoted(skipped),
            step,
        )
    return [path for path in listed_there if path not in skipped], skipped


def _quoted(paths: list[Path]) -> str:
    return ", ".join(repr(str(path)) for path in paths)


def _views(run: Tables, rater: str | None, each: Sequence[str]) -> list[View]:
    judges = run.raters.loc[run.raters["kind"].isin(JUDGES), "rater"]
    raters = list(judges) if "judge" in each else [run.pick_rater(rater)]
    groups = [(label,) for label in run.targets["target"]] if "target" in each else [()]
    return [
        View(run.folder, label, targets, view_folder(run, label, targets), run.fingerprint)
        for label in raters
        for targets in groups
    ]
