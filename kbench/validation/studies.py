"""Studies that put one judge to a test. Each is for `kbench.run(*planned, until="judge")`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.hashing import content_hash
from kbench.judge.spec import JudgeSpec, resolve
from kbench.paths import locate
from kbench.rubric.loading import load_rubric
from kbench.study import Study, load_study

AnyStudy = Study | Path | str | Mapping[str, Any] | None


class Planted(NamedTuple):
    study: dict[str, Any]
    out: Path


def judge_settings(study: AnyStudy, judge: str | None) -> Study:
    """The study with only the judge of that label, and those that it needs. With no study, `judge` names a model."""
    settings = load_study(study or {"judges": [{"model": judge or "screen"}]})
    known = {each.label: each for each in settings.judges}
    if study and judge and judge not in known:
        raise InputError(f"The study has no judge {judge!r}. {suggestion(judge, list(known))}")
    if not known:
        raise InputError("The study has no judge to test. Add a [[judges]] entry.")
    chosen = known[judge] if study and judge else settings.judges[0]
    if chosen.ratings:
        raise InputError(f"The judge {chosen.label!r} is a file of ratings, which cannot rate anything new.")
    members = [
        each
        for each in settings.judges
        if each is not chosen and (each.label in chosen.members or each.model in chosen.members)
    ]
    return settings.model_copy(update={"judges": [chosen.model_copy(update={"sample_size": None}), *members]})


def planned(
    name: str, folder: Path | str, settings: Study, keys: dict[str, Any], **files: list[dict[str, Any]]
) -> Planted:
    """A study of `keys`, in a subfolder named for all that shapes it, so that running it again costs nothing.

    Each of `files` is written there as JSON Lines, and stands wherever a target or `cases` gives its name.
    """
    identities = {rater.label: rater.identity() for rater in resolve(settings.judges)}
    rubric = settings.wanted_rubric
    out = locate(folder).resolve() / content_hash([identities, load_rubric(rubric).hash, keys, files])
    out.mkdir(parents=True, exist_ok=True)
    paths = {key: out / f"{key}.jsonl" for key in files}
    for key, rows in files.items():
        paths[key].write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")

    def located(table: dict[str, Any]) -> dict[str, Any]:
        return {key: paths.get(value, value) for key, value in table.items()}

    study = {
        **keys,
        "name": name,
        "rubric": rubric,
        "budget": settings.budget,
        "cases": {**located(keys.get("cases", {})), "variables": settings.cases.variables},
        "targets": [located(target) for target in keys["targets"]],
        "judges": [_in_own_folder(judge, name) for judge in settings.judges],
    }
    return Planted(study, out)


def checklist_study(
    folder: Path | str, *, study: AnyStudy = None, judge: str | None = None, cases: int = 12
) -> Planted:
    """A chatbot that recites everything whatever is said, beside the careful one. A sound judge ranks it lower."""
    targets = [{"label": name, "model": f"reference:{name}"} for name in ("careful", "checklist")]
    keys = {"turns": 12, "cases": {"vignettes": cases}, "targets": targets}
    return planned("checklist", folder, judge_settings(study, judge), keys)


def _in_own_folder(judge: JudgeSpec, name: str) -> JudgeSpec:
    """A batch judge's replies for one test would be foreign to the next."""
    return judge.model_copy(update={"batch": Path(judge.batch) / name}) if judge.batch else judge
