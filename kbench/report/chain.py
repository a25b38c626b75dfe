"""Run one notebook of the chain with papermill, and turn it into a page."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any

from kbench.hashing import content_hash
from kbench.parameters import refuse_untagged
from kbench.progress import QUIET
from kbench.report.rendering import render
from kbench.report.view import View
from kbench.shipped import NOTEBOOKS
from kbench.trust import REPORT_PLACES
from kbench.workers import LEAN, SAFE_PATH

if TYPE_CHECKING:
    from kbench.report.kernel import Kernel
    from kbench.tables import Tables

CHAIN = (
    "cases",
    "conversations",
    "judging",
    "leaderboard",
    "robustness",
    "agreement",
    "tails",
    "replies",
    "search",
    "demographics",
    "probes",
    "paper",
)
STAMPS = ".made"
FRONT_PAGE = "index"
EXPLORER = "transcripts.html"  # its stamp has the suffix too, which keeps it apart from a notebook's
REPORTING = "KBENCH_REPORTING"  # tells a kernel which notebook of a report it is running


@dataclass(frozen=True)
class Outcome:
    """What became of one notebook or front page."""

    report: Path
    name: str
    status: str  # "made", "up to date", "skipped" or "failed"
    error: str = ""


def chain(own: Iterable[Path | str], run: "Tables | None" = None) -> list[Path]:
    """The shipped notebooks that apply to the run, then a study's own. One with a shipped name takes its place."""
    # Imported here, since each worker that only waits on a kernel would hold them too.
    from kbench.analysis.robustness import has_alternatives
    from kbench.analysis.search import has_search
    from kbench.rubric.replies import EACH_REPLY

    only_if: dict[str, Callable[[Tables], object]] = {  # these have nothing to show of most runs
        "robustness": has_alternatives,
        "replies": lambda each: each.meta.get(EACH_REPLY),
        "search": has_search,
    }
    names = [name for name in CHAIN if name not in only_if or (run and only_if[name](run))]
    paths = [*(NOTEBOOKS / f"{name}.ipynb" for name in names), *map(Path, own)]
    return list({path.stem: path for path in paths}.values())


def recipe(view: View, *ingredients: object) -> str:
    """A hash of all that goes into one output."""
    return content_hash([view.fingerprint, view.rater, view.targets, _library_hash(), ingredients])


def is_up_to_date(view: View, name: str, made_from: str) -> bool:
    """Whether it was made from the same, and each of its files is still as it was made."""
    stamp = _read_stamp(view.out, name)
    return stamp.get("recipe") == made_from and stamp["files"] == _digests(view.out, stamp["files"])


def stamp(view: View, name: str, made_from: str, files: list[Path]) -> None:
    names = sorted(file.relative_to(view.out).as_posix() for file in files)
    record = {"recipe": made_from, "files": _digests(view.out, names)}
    (view.out / STAMPS).mkdir(parents=True, exist_ok=True)
    (view.out / STAMPS / f"{name}.json").write_text(json.dumps(record), encoding="utf-8")


def holds_output_of(folder: Path, name: str) -> bool:
    """Whether a report in this folder has files that a notebook of this name would overwrite."""
    stamps = {path.stem: _read_stamp(folder, path.stem) for path in folder.glob(f"{STAMPS}/*.json")}
    files = [Path(file) for stamp in stamps.values() for file in stamp.get("files", ())]
    return name in stamps or any(file.name.startswith(file_stem(f"{name}-")) for file in files)


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)


def run_notebook(view: View, source: Path, made_from: str) -> Outcome:
    """Execute and render. A failure is reported with its cell, and the page shows what ran before it."""
    with _kernel(source, view) as kernel:
        return _run_on(kernel, view, source, made_from)


def _run_on(kernel: "Kernel", view: View, source: Path, made_from: str) -> Outcome:
    import nbformat
    from papermill import PapermillExecutionError

    name = source.stem
    executed = view.out / "notebooks" / f"{name}.ipynb"
    executed.parent.mkdir(parents=True, exist_ok=True)
    # Old outputs must not pass for results of a notebook that now fails or draws less.
    for file in _read_stamp(view.out, name).get("files", []):
        # A file under another name than its own may since have become another notebook's.
        is_own = Path(file).name.startswith((name, file_stem(name)))
        if is_own and (view.out / file).resolve().is_relative_to(view.out):
            (view.out / file).unlink(missing_ok=True)
    cells = [cell for cell in nbformat.read(source, as_version=4).cells if cell.cell_type == "code"]
    code = [cell.source for cell in cells]
    if not any("parameters" in cell.metadata.get("tags", ()) for cell in cells):
        refuse_untagged(code, ["run_dir"])
    # Its files carry the name that it gives itself, which need not be its file's.
    names = {name, *re.findall(r"""Notebook\(\s*["'](.+?)["']""", "\n".join(code))} - (set(CHAIN) - {name})
    before = _saved(view, names)
    error = ""
    try:
        _execute(source, executed, view, kernel)
    except PapermillExecutionError as failure:
        line = next(iter(failure.source.strip().splitlines()), "")
        error = f"cell {failure.exec_count} ({line}): {failure.ename}: {failure.evalue}"
    page = executed.with_suffix(".html")
    page.write_text(_page(executed, error), encoding="utf-8")
    saved = [file for file, time in _saved(view, names).items() if before.get(file) != time]
    stamp(view, name, "" if error else made_from, [executed, page, *saved])
    return Outcome(view.out, name, "failed" if error else "made", error)


def _saved(view: View, names: set[str]) -> dict[Path, int]:
    starts = tuple(file_stem(f"{name}-") for name in names)
    files = [*view.out.glob("figures/*"), *view.out.glob("tables/*")]
    return {
        file: file.stat().st_mtime_ns for file in files if file.name.startswith(starts) and file.is_file()
    }


def _kernel(source: Path, view: View) -> AbstractContextManager["Kernel"]:
    from kbench.report.kernel import kernel

    environment = {
        SAFE_PATH: "" if _imports_neighbours(source, view) else "1",
        **LEAN,
        QUIET: "1",
        REPORTING: file_stem(source.stem),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # A user's notebook may change anything in its kernel, so only the shipped ones share.
    return kernel(environment, shared_by=view if source.parent == NOTEBOOKS and view.is_small else None)


def _imports_neighbours(source: Path, view: View) -> bool:
    """A user's notebook may, unless they are part of the run."""
    return source.parent != NOTEBOOKS and not source.parent.resolve().is_relative_to(view.run)


def _execute(source: Path, executed: Path, view: View, kernel: "Kernel") -> None:
    import papermill

    # papermill warns of a parameter that a notebook does not declare; `Notebook` takes these four anyway.
    logging.getLogger("papermill").setLevel(logging.ERROR)
    papermill.execute_notebook(
        _literal(source),
        _literal(executed),
        {"run_dir": str(view.run), "rater": view.rater, "out_dir": str(view.out), "targets": [*view.targets]},
        kernel_name="python3",
        language="python",
        progress_bar=False,
        request_save_on_cell_execute=False,
        km=kernel,
        on_notebook_start=kernel.clear,
        resources={"metadata": {"path": str(source.parent)}},
        extra_arguments=[
            "--HistoryManager.enabled=False",
            f"--IPKernelApp.ignore_cwd={not _imports_neighbours(source, view)}",
        ],
    )


def _literal(path: Path) -> str:
    """papermill treats a path as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _page(executed: Path, error: str) -> str:
    import nbformat

    notebook = nbformat.read(executed, as_version=4)
    # papermill's own error banners give way to the page's.
    notebook.cells = [
        c for c in notebook.cells if "papermill-error-cell-tag" not in c.metadata.get("tags", [])
    ]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "error"]
    body, _ = _exporter(get_ident()).from_notebook_node(notebook)
    return render("notebook.html", name=executed.stem, body=body, error=error)


@cache
def _exporter(thread: int) -> Any:
    """One for each thread, since it compiles its templates once but keeps state while it works."""
    from nbconvert import HTMLExporter

    return HTMLExporter(
        template_name="basic",
        extra_template_basedirs=[],  # by default the current folder, and a template is code
        exclude_input=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str | None]:
    paths = {name: folder / name for name in names}
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for name, path in paths.items()
    }


def _read_stamp(folder: Path, name: str) -> dict[str, Any]:
    """Nothing for a stamp that is missing, damaged, or names a file that is not the report's."""
    try:
        record = dict(json.loads((folder / STAMPS / f"{name}.json").read_text(encoding="utf-8")))
        return record if all(_is_within(folder, Path(file)) for file in record["files"]) else {}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _is_within(folder: Path, file: Path) -> bool:
    """Links in the report's own places have been vetted before it starts. No other is followed."""
    if file.anchor or ".." in file.parts or not file.parts:
        return False
    return file.parts[0] in REPORT_PLACES or Path(os.path.realpath(folder / file)) == folder / file


@cache
def _library_hash() -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for file in package.rglob("*") if file.suffix in {".py", ".html", ".js", ".css"})
    return content_hash([file.read_text(encoding="utf-8") for file in files])
