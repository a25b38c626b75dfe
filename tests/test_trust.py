"""A report on a run that someone else made."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from commands import exit_status
from synthetic import make_run

import kbench
from kbench.report.chain import Outcome, stamp

MODULES = "loky typing typer signal pickle selectors pandas numexpr lxml ipykernel_launcher papermill zmq"
# As `python -m kbench`, but with no shipped notebooks, which take a minute.
WITHOUT_CHAIN = """import sys
class Finder:
    def find_spec(self, name, *_):
        if name == "kbench.report.hint":
            sys.modules["kbench.report.chain"].CHAIN = ()
sys.meta_path.insert(0, Finder())"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    return make_run(folder / "run", targets=1, cases=2, notebooks=[folder / "mine.ipynb"])


@pytest.fixture
def notebook(made):
    path = Path(made.study["notebooks"][0])
    path.write_text("first", encoding="utf-8")
    return path


@pytest.fixture
def received(made, tmp_path):
    return shutil.copytree(made.folder, tmp_path / "received")


@pytest.fixture
def executed(monkeypatch):
    """The notebooks that reports execute, with stand-ins for kernels and the front page."""
    paths = []

    def run_notebook(view, path, made_from):
        paths.append(path)
        return Outcome(view.out, path.stem, "made")

    def write_front_page(view, errors, made_from, contents):
        stamp(view, "index", made_from, [])
        return Outcome(view.out, "index", "made")

    monkeypatch.setattr("kbench.report.chain.CHAIN", ())
    monkeypatch.setattr("kbench.report.batch.workers", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr("kbench.report.batch.run_notebook", run_notebook)
    monkeypatch.setattr("kbench.report.batch.front_page_contents", lambda view: None)
    monkeypatch.setattr("kbench.report.batch.write_front_page", write_front_page)
    return paths


@pytest.mark.slow
def test_nothing_in_the_folder_is_imported_by_the_command_a_worker_or_a_kernel(tmp_path):
    folder, ran = tmp_path / "run", tmp_path / "ran"
    make_run(folder, targets=1, cases=2, notebooks=[folder / "mine.ipynb"])
    cell = nbformat.v4.new_code_cell("import importlib.util\nassert not importlib.util.find_spec('beside')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "mine.ipynb")
    for name in [*MODULES.split(), "beside"]:
        (folder / f"{name}.py").write_text(f"open({str(ran)!r}, 'a').write(__name__)", encoding="utf-8")
    (folder / "basic").mkdir()
    (folder / "basic/index.html.j2").write_text("a planted template", encoding="utf-8")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(WITHOUT_CHAIN, encoding="utf-8")
    path = os.pathsep.join([str(tmp_path / "site"), str(Path(kbench.__file__).parent.parent)])

    command = [sys.executable, "-m", "kbench", "report", ".", "--jobs", "1"]
    done = subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert not ran.exists(), ran.read_text(encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "planted" not in (folder / "notebooks/mine.html").read_text(encoding="utf-8")


def test_ones_own_notebook_runs_through_edits(made, notebook, executed):
    kbench.make_reports(made)
    notebook.write_text("second", encoding="utf-8")
    kbench.make_reports(made, trust=True)
    notebook.write_text("third", encoding="utf-8")
    kbench.make_reports(made)
    assert executed == [notebook] * 3


def test_a_received_notebook_runs_once_trusted_and_until_it_changes(received, notebook, executed, caplog):
    assert exit_status("report", received) == 0
    assert not executed and f"kbench report {received} --trust" in caplog.text

    assert exit_status("report", received, "--trust") == exit_status("report", received) == 0
    assert executed == [notebook] * 2

    notebook.write_text("changed by its sender", encoding="utf-8")
    assert list(kbench.make_reports(received)["status"]) == ["skipped", "made"]
    assert len(executed) == 2 and "trust=True" in caplog.text


def test_trust_does_not_travel_with_the_folder(made, notebook, executed, tmp_path, monkeypatch):
    monkeypatch.setenv("KBENCH_HOME", str(tmp_path))
    assert kbench.make_reports(made)["status"][0] == "skipped" and not executed


def test_a_named_notebook_runs_where_trust_cannot_be_saved(notebook, executed, tmp_path, monkeypatch):
    monkeypatch.setenv("KBENCH_HOME", str(notebook / "no folder"))
    kbench.make_reports(make_run(tmp_path, targets=1, cases=1, notebooks=[notebook]))
    assert executed == [notebook]


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege there")
@pytest.mark.parametrize("name", ["figures", "tables/a.csv", ".made", "views/a/notebooks", ".report.lock"])
def test_a_link_is_written_through_only_once_trusted(received, notebook, executed, tmp_path, name):
    link = received / name
    shutil.rmtree(link, ignore_errors=True)
    link.unlink(missing_ok=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(tmp_path / "outside")
    with pytest.raises(kbench.InputError, match=r"through a link.*trust=True"):
        kbench.make_reports(received)
    assert not (tmp_path / "outside").exists()
    if name == "figures":
        kbench.make_reports(received, trust=True)
        assert "made" in list(kbench.make_reports(received)["status"])


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege there")
@pytest.mark.parametrize("name", ["../secret", "ABSOLUTE", "door/secret", "figures/../../secret", 7])
def test_a_stamp_cannot_have_a_file_outside_read(received, executed, tmp_path, monkeypatch, name):
    secret = tmp_path / "secret"
    secret.touch()
    (received / "door").symlink_to(tmp_path)
    (received / "figures").mkdir()
    kbench.make_reports(received)
    path = received / ".made/index.json"
    files = [str(secret) if name == "ABSOLUTE" else name]
    path.write_text(json.dumps({**json.loads(path.read_bytes()), "files": files}), encoding="utf-8")

    read, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path.resolve()) or read_bytes(path))
    assert kbench.make_reports(received)["status"].iloc[-1] == "made"
    assert secret not in read
