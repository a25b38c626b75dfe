"""Which notebooks of a report share a kernel, and what they can see of each other."""

import json
import time
from dataclasses import replace

import nbformat
import psutil

from kbench.report.chain import run_notebook
from kbench.report.view import View

TELLS = """import json, os
print(json.dumps([os.getpid(), os.environ["KBENCH_REPORTING"], "secret" in globals(), len(In)]))
secret = 1"""


def test_one_reports_shipped_notebooks_share_a_cleared_kernel_that_then_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("kbench.report.chain.NOTEBOOKS", tmp_path / "shipped")
    view = View(tmp_path / "run", "screen", (), tmp_path / "run", "as it was")

    def run(name, view=view, end=""):
        source = tmp_path / f"{name}.ipynb"
        source.parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(TELLS + end)]), source)
        assert bool(run_notebook(view, source, "").error) == bool(end)
        cells = nbformat.read(view.out / "notebooks" / source.name, as_version=4).cells
        return json.loads(next(out.text for cell in cells for out in cell.get("outputs", ())))

    pid, *first = run("shipped/first", end="\n1 / 0")
    assert first[:2] == ["first", False]
    assert run("shipped/second") == [pid, "second", *first[1:]]
    pids = {pid, run("own/mine")[0], run("shipped/first", replace(view, fingerprint="changed"))[0]}
    assert len(pids) == 3
    for _ in range(600):
        if not any(map(psutil.pid_exists, pids)):
            return
        time.sleep(0.1)
    raise AssertionError("a kernel outlived its report")
