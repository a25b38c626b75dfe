"""A folder to work in: a commented study, the rubric and the notebooks, and JupyterLab on them."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from kbench.errors import require
from kbench.rubric.loading import NEWEST, VERSIONS
from kbench.shipped import DATA, NOTEBOOKS


def create(folder: Path) -> str:
    """Copy in whatever is missing, never overwriting, and say what was done."""
    copies = {
        folder / "study.toml": DATA / "study-template.toml",
        folder / "rubric.toml": VERSIONS[NEWEST],
    }
    copies |= {folder / "notebooks" / source.name: source for source in sorted(NOTEBOOKS.glob("*.ipynb"))}
    missing = {path: source for path, source in copies.items() if not path.exists()}
    for path, source in missing.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)
    kept = f", and kept {len(copies) - len(missing)} that were there" if len(missing) < len(copies) else ""
    return (
        f"Wrote {len(missing)} files in {folder.resolve()}{kept}.\n"
        f"Next: `kbench lab {folder}` opens the tour, and `kbench run {folder / 'study.toml'}` runs the study."
    )


def open_lab(folder: Path, options: Sequence[str] = ()) -> None:
    """Become JupyterLab, on the tour. Its Python kernel is this interpreter, whatever else is registered."""
    require("jupyterlab")
    if not (folder / "notebooks").is_dir():
        print(create(folder).splitlines()[0], flush=True)
    tour = "/tree/notebooks/tour.ipynb" if (folder / "notebooks" / "tour.ipynb").exists() else ""
    command = [
        sys.executable,
        "-P",  # the folder may be a stranger's run
        "-m",
        "jupyterlab",
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab{tour}",
        "--ServerApp.kernel_spec_manager_class=kbench.report.kernel.OwnKernel",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *options,
    ]
    if sys.platform == "win32":  # its exec returns to the prompt at once, and splits arguments at spaces
        with subprocess.Popen(command) as lab:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches both, and is JupyterLab's to answer
        sys.exit(lab.returncode)
    os.execv(sys.executable, command)
