"""Which report: a run, one rater, some or all targets, and the folder that it goes to."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kbench.hashing import file_name

if TYPE_CHECKING:
    from kbench.tables import Tables

SMALL_RUN_BYTES = 100 * 2**20


@dataclass(frozen=True)
class View:
    run: Path
    rater: str
    targets: tuple[str, ...]  # none for all
    out: Path
    fingerprint: str  # of the stored run

    @property
    def is_small(self) -> bool:
        """Whether a process can keep the run's tables for later work. For a large run, memory counts for more."""
        return sum(file.stat().st_size for file in self.run.glob("run.sqlite")) < SMALL_RUN_BYTES

    def load(self) -> "Tables":
        from kbench.tables import Tables  # a worker that only waits on a notebook is spared pandas

        return Tables(self.run).only(self.targets)


def view_folder(run: "Tables", rater: str, targets: tuple[str, ...]) -> Path:
    """The run's own folder for its main report. Another rater or fewer targets never overwrite that one."""
    parts = [f"rater-{file_name(rater)}"] if rater != run.pick_rater() else []
    if targets:
        parts.append(f"target-{file_name(' '.join(targets))}")
    return run.folder / "views" / "_".join(parts) if parts else run.folder
