"""The front page of a report, and its evidence page."""

import json
import re
from pathlib import Path
from typing import Any

from kbench.analysis import summary
from kbench.files.export import write_bytes
from kbench.prose.checked import how_checked
from kbench.prose.grave import rate_seen
from kbench.prose.words import percent
from kbench.report import examples
from kbench.report.chain import CHAIN, FRONT_PAGE, Outcome, stamp
from kbench.report.evidence import builds, setting
from kbench.report.markup import table_html
from kbench.report.rendering import render
from kbench.report.site import site_data
from kbench.report.view import View
from kbench.tables import Tables
from kbench.trust import is_trusted

Contents = tuple[dict[str, Any], dict[str, Any], dict[str, Any]]


def front_page(data: dict[str, Any], **private: Any) -> bytes:
    """One file that needs no network. Without `private`, it quotes nobody and points to nothing outside itself."""
    from plotly.offline import get_plotlyjs

    return render("index.html", data=data, plotly=get_plotlyjs(), private=private).encode("utf-8")


def front_page_contents(view: View) -> Contents:
    """The slow part of both pages, which waits for no notebook."""
    run, rater = view.load(), view.rater
    data, lost = site_data(run, rater), summary.failures(run)
    others = summary.usage(run).query("role != 'target'")
    private = {
        **examples.evidenced(run, rater),
        "builds": builds(run),
        "worst": examples.worst(run, rater),
        "lost": "" if lost.empty else table_html(lost, rows=len(lost)),
        "usage": "" if others.empty else table_html(others, rows=len(others)),
    }
    about = {"setting": setting(run), "checked": how_checked(run, rater), "fingerprint": view.fingerprint}
    return data, private, about


def write_front_page(
    view: View, errors: dict[str, str], made_from: str, contents: Contents | None = None
) -> Outcome:
    """`errors` has an entry for each notebook of the chain, which is empty unless it failed."""
    pages = index, evidence = view.out / "index.html", view.out / "evidence.html"
    for page in pages:
        page.unlink(missing_ok=True)  # if this fails, no older page may stand in for it
    data, private, about = contents or front_page_contents(view)
    private["notebooks"] = [_notebook(view.out, name, error) for name, error in errors.items()]
    private["skipped"] = _skipped(view.load(), errors)
    words = {"percent": percent, "rate_seen": rate_seen, "link": examples.explorer_link}
    write_bytes(
        render("evidence.html", data=data, private=private, **about, **words).encode("utf-8"), evidence
    )
    write_bytes(front_page(data, **private), index)
    stamp(view, FRONT_PAGE, made_from, list(pages))
    return Outcome(view.out, FRONT_PAGE, "made")


def _skipped(run: Tables, errors: dict[str, str]) -> list[str]:
    """The run's own notebooks that were left out of the chain, or whose shipped namesake ran in their place."""
    paths = [Path(path).absolute() for path in run.study.get("notebooks", [])]
    return [
        path.name
        for path in paths
        if path.stem not in errors or (path.stem in CHAIN and not is_trusted(run.folder, path))
    ]


def _notebook(folder: Path, name: str, error: str) -> dict[str, Any]:
    """A notebook's title, and the first figure that it shows."""
    executed = folder / "notebooks" / f"{name}.ipynb"
    cells = json.loads(executed.read_text(encoding="utf-8"))["cells"] if executed.exists() else []
    text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    title = re.search(r"^# (.+)", text, re.MULTILINE)
    pictures = (
        output.get("data", {}).get("image/png") for cell in cells for output in cell.get("outputs", ())
    )
    return {
        "name": name,
        "title": title[1] if title else name,
        "picture": "".join(next(filter(None, pictures), "")),
        "has_page": executed.with_suffix(".html").exists(),
        "error": error,
    }
