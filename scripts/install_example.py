"""Install kbench into the running Python, with only the dependencies that the built-in example needs.

An extra can only add to a plain install, and a plain install must be whole. So this subtracts.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def requirements() -> list[str]:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    spared = settings["tool"]["kbench"]["not-needed-by-the-example"]
    return [
        each for each in settings["project"]["dependencies"] if re.split(r"[^\w-]", each)[0] not in spared
    ]


if __name__ == "__main__":
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
    for what in (requirements(), ["--no-deps", "--editable", "."]):
        if status := subprocess.call([*install, *what], cwd=ROOT):
            sys.exit(status)
