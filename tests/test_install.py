"""What `make` installs, and the route without it. Nothing here runs on Windows: its differences are simulated."""

import asyncio
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from importlib.metadata import distribution
from pathlib import Path

import pytest
from commands import exit_status
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import kbench
from kbench.models import listing

ROOT = Path(__file__).parent.parent
TINY = {"turns": 2, "cases": {"vignettes": 1}, "targets": [{"model": "reference:careful"}], "judges": []}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_only_the_example_gets_the_small_install_and_a_whole_one_stays_whole(tmp_path):
    def installs(*goal):
        command = ["make", "--dry-run", f"VENV={tmp_path}", *goal]
        steps = subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, text=True)
        return re.findall(r"install_example|\.\[test\]", steps)

    assert installs("run") == ["install_example"]
    (tmp_path / ".installed-for-example").touch()
    assert installs("run") == []
    for goal in ("run STUDY=study.toml", "install", "lab", "lint", "test", "test-slow"):
        assert installs(*goal.split()) == [".[test]"], goal
    (tmp_path / ".installed").touch()
    os.utime(tmp_path / ".installed", (0, 0))  # as after an upgrade
    assert installs("run") == [".[test]"]


@pytest.mark.parametrize("key", ["url = 'http://127.0.0.1:9/v1'", ""])
def test_after_the_small_install_a_model_or_the_lab_is_refused_with_the_fix(
    key, tmp_path, monkeypatch, capsys
):
    for package in ("litellm", "jupyterlab"):
        monkeypatch.setitem(sys.modules, package, None)
    listing._bundled.cache_clear()
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(f"[cases]\nvignettes = 1\n[[targets]]\nmodel = 'gpt-4o'\n{key}", "utf-8")
    for command, package in {"run study.toml": "litellm", "lab": "jupyterlab"}.items():
        assert exit_status(*command.split()) == 2
        assert re.search(f"needs {package}.*`make install`", capsys.readouterr().err)


def test_on_windows_the_lab_is_waited_for_and_keeps_its_arguments(tmp_path, monkeypatch):
    folder = tmp_path / "My studies"
    (folder / "notebooks").mkdir(parents=True)
    (tmp_path / "jupyterlab.py").write_text(
        f"import sys; sys.exit(7 * (sys.argv[1] == {f'--ServerApp.root_dir={folder}'!r}))", "utf-8"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("kbench.workspace.sys.platform", "win32")
    monkeypatch.delattr(os, "execv")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert exit_status("lab", folder) == 7


def test_on_windows_no_file_is_named_after_a_device(monkeypatch):
    from kbench.hashing import file_name

    monkeypatch.setattr(sys, "platform", "win32")
    assert all(re.fullmatch(rf"{name}-\w{{6}}", file_name(name)) for name in ("con", "aux", "nul", "com1"))
    assert file_name("control") == "control"


def test_the_event_loop_is_not_made_on_the_main_thread(tmp_path, monkeypatch):
    """Windows' loop would take over the delivery of signals there, and never give it back."""
    make, threads = asyncio.new_event_loop, []
    monkeypatch.setattr(
        asyncio, "new_event_loop", lambda: threads.append(threading.current_thread()) or make()
    )
    kbench.run(TINY, tmp_path, until="simulate")
    assert threads and threading.main_thread() not in threads


@pytest.mark.skipif(os.name == "nt", reason="takes the first folder for a server's name")
def test_a_run_opens_where_its_address_has_a_host_as_on_a_network_drive(tmp_path, monkeypatch):
    kbench.run(TINY, tmp_path, until="simulate")
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file:/{path}")
    assert len(kbench.load(tmp_path).conversations) == 1


def lend(folder, requirements):
    """Fill the folder with these packages of the test environment and all that they need, to spare a download."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    waiting, seen = list(map(Requirement, requirements)), set()
    for wanted in waiting:
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, distribution(wanted.name).requires or ())
                waiting += [
                    each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})
                ]
    for package in (distribution(name) for name, _ in seen if name != "kbench-toolkit"):
        for name in {file.parts[0] for file in package.files} - {"..", *os.listdir(folder)}:  # noqa: PTH208
            (folder / name).symlink_to(package.locate_file(name))


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="runs the commands' POSIX twins")
def test_the_readmes_windows_commands_run_the_example_on_the_small_installs_packages(tmp_path):
    clone, lent = tmp_path / "My clone", tmp_path / "lent"
    clone.mkdir()
    git = ["git", "-c", "core.autocrlf=true"]  # as Git for Windows is set up
    subprocess.run([*git, "checkout-index", "--all", f"--prefix={clone}/"], cwd=ROOT, check=True)
    assert b"\r" not in (clone / "data/example/study.toml").read_bytes()
    shutil.copytree(ROOT / "kbench", clone / "kbench", dirs_exist_ok=True)  # with edits not yet staged

    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "MPLBACKEND")}
    environment |= {"PATH": os.defpath, "JUPYTER_PATH": f"{sys.prefix}/share/jupyter"}
    environment |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads that 0 as "no isolation"
    # Files are ASCII by default, which refuses more than Windows' code page, and output is in that code page.
    environment |= {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONIOENCODING": "cp1252",
    }
    environment["PYTEST_ADDOPTS"] = "tests/test_scoring.py notebooks/rubric.ipynb"

    def types(line):
        program, *words = shlex.split(line.replace("\\Scripts\\", "/bin/"))
        command = [sys.executable if program == "py" else program, *words]
        result = subprocess.run(command, cwd=clone, env=environment, capture_output=True, encoding="cp1252")
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    block = re.search(r"```bat\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    create, install, run, test = block[1].splitlines()
    types(create)
    (next(clone.glob(".venv/lib/*/site-packages")) / "lent.pth").write_text(str(lent), "utf-8")
    lend(lent, ["kbench-toolkit[test]"])
    types(install)
    assert " passed" in types(test)
    lend(lent, runpy.run_path(ROOT / "scripts/install_example.py")["requirements"]())
    assert not (lent / "litellm").exists() and not (lent / "jupyterlab").exists()
    assert "Careful" in types(run)

    names = [path.relative_to(clone).as_posix() for path in clone.glob("reports/example/**/*")]
    assert "reports/example/index.html" in names
    assert len({name.lower() for name in names}) == len(names)
    refused = re.compile(r'[<>:"|?*\\]|[. ]$|/(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
    assert not list(filter(refused.search, names))
