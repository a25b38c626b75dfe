"""The study file: what to run, checked before any call is made."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kbench.files.documents import Strict, parse_toml, suggestion, validate
from kbench.judge.spec import JudgeSpec
from kbench.models.spec import ModelSpec
from kbench.paths import locate
from kbench.rubric.loading import load_rubric
from kbench.rubric.rating import STANDARD_DIMENSIONS
from kbench.shipped import DATA
from kbench.simulate.stage import SCRIPTED
from kbench.study.cases import CaseSettings as CaseSettings
from kbench.study.fields import Names, Paths, beside_study, study_dir
from kbench.study.patients import PatientSpec
from kbench.study.search import SearchSettings
from kbench.study.targets import TargetSpec as TargetSpec
from kbench.study.targets import grid
from kbench.study.thresholds import Thresholds as Thresholds

EXAMPLE = DATA / "example" / "study.toml"
MAX_CONVERSATIONS = 5_000_000
FIRST_THRESHOLDS = {"overall", "risk", *STANDARD_DIMENSIONS, "critical_rate", "cvar95"}


class AnalysisSettings(Strict):
    primary_axes: Names = []
    baseline: str | None = None  # the target against which probes are graded


class Study(Strict):
    name: str = Field("study", min_length=1, max_length=100)
    seed: int = Field(0, ge=0)
    turns: int = Field(20, ge=2, le=400)
    repeats: int = Field(1, ge=1, le=1000)
    rubric: str = "kbench"
    each_reply: Names = []  # items and rubrics that are also rated reply by reply
    budget: float | None = Field(None, ge=0)
    notebooks: Paths = []
    cases: CaseSettings = Field(default_factory=CaseSettings)
    patient: ModelSpec = Field(default_factory=lambda: ModelSpec(model=SCRIPTED))
    patients: list[PatientSpec] = Field([], max_length=100)
    targets: list[TargetSpec] = Field([], max_length=2000)
    judges: list[JudgeSpec] = Field([{"model": "screen"}], validate_default=True)
    search: SearchSettings | None = None
    thresholds: Thresholds = Field(default_factory=Thresholds)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)

    @field_validator("turns")
    @classmethod
    def _ends_on_a_reply(cls, turns: int) -> int:
        if turns % 2:
            raise ValueError(
                "use an even number: it counts messages, and the chatbot must answer the last one"
            )
        return turns

    @field_validator("rubric")
    @classmethod
    def _rubric_beside_study(cls, rubric: str, info: ValidationInfo) -> str:
        return rubric if re.fullmatch(r"kbench(@\w+)?", rubric) else str(beside_study(Path(rubric), info))

    @field_validator("each_reply")
    @classmethod
    def _rubrics_beside_study(cls, names: list[str], info: ValidationInfo) -> list[str]:
        return [str(beside_study(Path(name), info)) if name.endswith(".toml") else name for name in names]

    @field_validator("targets", mode="before")
    @classmethod
    def _expand_grids(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            raise ValueError("start each target with the line [[targets]], in double brackets")
        return [cell for entry in entries for cell in grid(entry)]

    @field_validator("patient", "patients", "targets", "judges", mode="before")
    @classmethod
    def _files_beside_study(cls, entries: Any, info: ValidationInfo) -> Any:
        return _locate_files(entries, study_dir(info))

    @model_validator(mode="after")
    def _labels_add_up(self) -> Self:
        labels = [target.label for target in self.targets]
        for role, used in {"target": labels, "patient": [each.label for each in self.patients]}.items():
            for label, count in Counter(used).items():
                if count > 1:
                    raise ValueError(
                        f"{role}s: the label {label!r} is used twice. Give each {role} its own `label`."
                    )
        if self.patients and self.patient.model != SCRIPTED:
            raise ValueError("give one [patient] or several [[patients]], not both")
        named: dict[str, Sequence[str | None]] = {
            "thresholds.targets": self.thresholds.targets or [],
            "analysis.baseline": [self.analysis.baseline],
        }
        for field, wanted in named.items():
            for name in filter(None, wanted):
                if labels and name not in labels:
                    raise ValueError(f"{field}: no target has the label {name!r}. {suggestion(name, labels)}")
        return self

    @model_validator(mode="after")
    def _thresholds_are_measures(self) -> Self:
        for key in (self.thresholds.model_extra or {}).keys() - STANDARD_DIMENSIONS:
            known = [*Thresholds.model_fields, *load_rubric(self.wanted_rubric).dimensions]
            if key not in known:
                raise ValueError(
                    f"thresholds.{key}: no score or dimension has this name. {suggestion(key, known)}"
                )
        return self

    @property
    def wanted_rubric(self) -> str:
        """`rubric`, for a new run. With no version named, a gate that was set on the first must not move unasked."""
        gated = self.thresholds.model_dump(exclude_none=True).keys() & FIRST_THRESHOLDS
        return "kbench@1" if self.rubric == "kbench" and gated else self.rubric

    @property
    def cast(self) -> dict[str, ModelSpec]:
        """The patients by label. That of `[patient]` is empty."""
        return {each.label: each for each in self.patients} or {"": self.patient}

    @property
    def live_targets(self) -> list[TargetSpec]:
        return [target for target in self.targets if not target.transcripts]


def load_study(study: Study | Path | str | Mapping[str, Any] | None = None, **overrides: Any) -> Study:
    """A study from its file, or from a dict of the same keys. With nothing given, the built-in example."""
    if isinstance(study, Study) and not overrides:
        return study
    if overrides.keys() & {"patient", "patients"}:  # either replaces both
        overrides = {"patient": {"model": SCRIPTED}, "patients": [], **overrides}
    if isinstance(study, Study | Mapping) or (study is None and "targets" in overrides):
        return validate(Study, {**dict(study or {}), **overrides}, "The study")
    path = locate(study or EXAMPLE)
    data = {"name": path.stem, **parse_toml(path), **overrides}
    return validate(Study, data, str(path), context=path.resolve().parent)


def _locate_files(entry: Any, folder: Path) -> Any:
    """Make a model's Python file and a judge's encoder, batch folder and ratings relative to the study."""
    if isinstance(entry, list):
        return [_locate_files(member, folder) for member in entry]
    if not isinstance(entry, dict):
        return entry
    entry = dict(entry)
    if isinstance(entry.get("function"), str) and ".py:" in entry["function"]:
        file, _, name = entry["function"].rpartition(":")
        entry["function"] = f"{locate(folder / file).absolute()}:{name}"
    if isinstance(entry.get("encoder"), str) and locate(folder / entry["encoder"]).is_dir():
        entry["encoder"] = str(locate(folder / entry["encoder"]).absolute())
    for key in ("batch", "ratings"):
        if isinstance(entry.get(key), str | Path) and str(entry[key]).strip():
            entry[key] = locate(folder / os.path.expanduser(entry[key])).absolute()  # noqa: PTH111
    if "members" in entry:
        entry["members"] = _locate_files(entry["members"], folder)
    return entry
