"""The manual's examples run as written, and its links lead somewhere."""

import ast
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import kbench
from kbench.judge.spec import JudgeSpec
from kbench.models.spec import Adapter
from kbench.study import CaseSettings, Study, TargetSpec, Thresholds, load_study

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A comment above a block says what the reader does with it, or how it ends.
BLOCK = re.compile(
    r"(<!-- (?P<verb>not run|file|add to|exit status): (?P<what>.+) -->\n+)?"
    r"^```(?P<language>\w+)\n(?P<code>(?s:.*?))^```",
    re.MULTILINE,
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return list(BLOCK.finditer(page.read_text(encoding="utf-8")))


def steps(page):
    """What a reader of the page does, as lines of Python."""
    for block in blocks(page):
        verb, what, code = block["verb"], block["what"], block["code"]
        if verb in ("file", "add to"):
            yield f"_Path({what!r}).parent.mkdir(parents=True, exist_ok=True)"
            yield f"with open({what!r}, {'w' if verb == 'file' else 'a'!r}) as _file: _file.write({code!r})"
        elif verb != "not run" and block["language"] == "python":
            yield code
        elif verb != "not run" and block["language"] == "sh":
            *first, last = code.splitlines()
            for command, status in [("\n".join(first), 0), (last, int(what or 0))]:
                yield f"assert _subprocess.call(['bash', '-ec', {command!r}]) == {status}, {command!r}"


@pytest.fixture(scope="module")
def small_example(tmp_path_factory):
    """Stands in for the built-in example, with its labels."""
    labels = ("Careful", "Dismissive")
    targets = [target for target in load_study().targets if target.label in labels]
    study = {"seed": 7, "turns": 6, "cases": {"vignettes": 12, "probes": "all", "probe_sample": 11}}
    return kbench.run(study, tmp_path_factory.mktemp("example"), targets=targets, until="judge")


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=name_of)
@pytest.mark.slow
def test_a_pages_commands_and_examples_run_in_order(page, request, tmp_path):
    if page.parent.name != "guides":  # a guide starts in an empty folder
        shutil.copytree(request.getfixturevalue("small_example").folder, tmp_path / "reports/example")
    # One interpreter for the page, so that an example can use the names of the one before.
    script = ["import subprocess as _subprocess", "from pathlib import Path as _Path", *steps(page)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "KBENCH_RUN": str(tmp_path / "reports/example")}
    result = subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_studies_shown_are_valid():
    shown = [block for page in PAGES for block in blocks(page) if block["language"] == "toml"]
    tables = [tomllib.loads(block["code"]) for block in shown if not block["verb"]]
    sections = {"targets", "judges", "cases", "patients", "search", "thresholds"}
    studies = [table for table in tables if table.keys() & sections]
    assert len(studies) >= 5
    for study in studies:
        assert isinstance(load_study(study), Study)


def names_used(code):
    """Each dotted name that the code reaches from kbench, through whatever it has imported."""
    nodes, bound = list(ast.walk(ast.parse(code))), {"kbench": "kbench"}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound |= {alias.asname or alias.name: start + alias.name for alias in node.names}
    written = [ast.unparse(node).partition(".") for node in nodes if isinstance(node, ast.Attribute)]
    used = [*bound.values(), *(f"{bound[first]}.{rest}" for first, _, rest in written if first in bound)]
    return {name for name in used if re.fullmatch(r"kbench(\.\w+)+", name)}


def is_exported(name):
    found = kbench
    for part in name.split(".")[1:]:
        if inspect.ismodule(found):
            if part not in vars(found).get("__all__", vars(found)):
                return False
            found = getattr(found, part)
    return True


def test_the_manual_and_the_notebooks_use_only_the_export_list():
    sources = {
        name_of(page): [block["code"] for block in blocks(page) if block["language"] == "python"]
        for page in PAGES
    }
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
        assert not any(cell["outputs"] for cell in cells), path.name
        sources[path.name] = ["".join(cell["source"]) for cell in cells]
    used = {(file, name) for file, code in sources.items() for name in names_used("\n".join(code))}
    assert ("tour.ipynb", "kbench.figures.ranking.ranking") in used
    assert not sorted((file, name) for file, name in used if not is_exported(name))


def test_tab_shows_the_export_list_and_a_plain_import_reaches_it():
    script = """import kbench
assert callable(kbench.figures.ranking.ranking)
for package in (kbench, kbench.analysis, kbench.figures, kbench.prose, kbench.stats, kbench.validation):
    assert set(dir(package)) == set(package.__all__), package
    [getattr(package, name) for name in dir(package)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_every_key_of_a_study_is_in_the_manual():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    code = " ".join(re.findall(r"`([^`]+)`", BLOCK.sub(lambda block: f"`{block['code']}`", text)))
    tables = [Study, CaseSettings, TargetSpec, Adapter, JudgeSpec, Thresholds]
    assert not {key for table in tables for key in table.model_fields} - set(re.findall(r"\w+", code))
