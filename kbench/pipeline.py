"""The steps in order: plan, simulate, judge, report."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kbench.errors import InputError, resumable
from kbench.hashing import file_name
from kbench.judge.spec import SCREEN
from kbench.models.spec import ModelSpec
from kbench.parameters import listed
from kbench.paths import locate, study_folder
from kbench.planning.plan import make_plan
from kbench.report.batch import make_reports
from kbench.report.hint import remember_study
from kbench.results import Run, load
from kbench.rubric.loading import NEWEST
from kbench.stages import Step, judge_again, run_study
from kbench.store import FILE_NAME
from kbench.study import Study, load_study

Model = str | Mapping[str, Any] | Callable[..., Any]


def run(
    study: Study | Path | str | Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    *,
    until: Step = "report",
    source: Run | Path | str | None = None,
    targets: Model | Sequence[Model] = (),
    patient: Model | Sequence[Model] | None = None,
    judges: Model | Sequence[Model] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Run:
    """Run a study through to its report, and return the results. Called again, it resumes.

    study: a study file, or a dict of the same keys. With no study and no targets, the built-in example.
    out: the run's folder, `reports/NAME` by default.
    until: stop after "simulate" or "judge".
    source: an earlier run, whose conversations are judged afresh and never simulated again.
    targets, patient, judges: replace the study's. Each is a model's name, a dict of its keys, or a function
        from a list of messages to the reply. Each takes one, or a list; `judges=[]` means none.
    jobs, scheduler: how many notebooks run at once, or the address of a Dask cluster to run them and `screen` on.
    fresh: start again in the same folder, as after editing a function. The run that is there moves to `earlier/`.

    It raises InputError for bad input, and StoppedEarly when it can be resumed. Failed conversations and unscored
    items raise nothing: see `Run.problems()`.
    """
    if until not in ("simulate", "judge", "report"):
        raise InputError(f"--until takes simulate, judge or report, not {until!r}.")
    cast = _entries([patient] if patient and isinstance(patient, str) else patient or ())
    models = {
        "targets": _entries(targets),
        **({"patient": cast[0]} if len(cast) == 1 else {"patients": cast}),
        "judges": _entries(judges),
    }
    if source is not None and study is None and not judges and judges != []:
        models["judges"] = _entries(SCREEN)  # the example's other rater has read only the example
    settings = load_study(
        study, **{key: value for key, value in models.items() if value or (key, judges) == ("judges", [])}
    )
    folder = locate(out, FILE_NAME) if out else _default_folder(study, settings.name)
    if settings.wanted_rubric != settings.rubric and (fresh or not (folder / FILE_NAME).exists()):
        logging.getLogger("kbench").warning(
            'The study has thresholds and names no version of the rubric, so it stays on "kbench@1". To move, set '
            'rubric = "%s", and check the thresholds against a first run: its scores differ.',
            NEWEST,
        )
    with resumable(fresh=fresh):
        if source is None:
            run_study(make_plan(settings), folder, until, scheduler, fresh=fresh)
        else:
            earlier = load(source.folder if isinstance(source, Run) else source)
            if not out and folder.resolve() == earlier.folder:
                folder = folder.with_name(f"{folder.name}-rejudged")
            _warn_of_default_judge(settings, earlier)
            judge_again(settings, earlier, folder, until, scheduler, fresh=fresh)
        result = Run(folder)
        if isinstance(study, str | Path):
            remember_study(result, locate(study))
        if until == "report":
            result.pages = make_reports(result, jobs=jobs, scheduler=scheduler)
    return result


def _default_folder(study: object, name: str) -> Path:
    """`reports/NAME`. The run beside a study comes before one that was once started beside a notebook."""
    folder, base = Path("reports", file_name(name)), study_folder()
    is_beside = isinstance(study, str | Path) and locate(study).parent.resolve() == base
    if is_beside and base != Path.cwd() and (base / folder / FILE_NAME).exists():
        return base / folder
    return locate(folder, FILE_NAME)


def _warn_of_default_judge(settings: Study, earlier: Run) -> None:
    before = earlier.pick_rater()
    if "judges" not in settings.model_fields_set and earlier.kind_of(before) != "embedded":
        logging.getLogger("kbench").warning(
            "The judge changes from %s to %s, as the study names none. A difference between the two runs is then "
            "not the rubric's effect. Name the same judge, or see kbench.rescore, which calls nothing.",
            before,
            settings.judges[0].label,
        )


def _entries(models: Model | Sequence[Model]) -> list[dict[str, Any]]:
    if callable(models) or isinstance(models, Mapping | ModelSpec):
        return [_entry(models)]
    return [_entry(model) for model in (listed(models) if isinstance(models, str) else models or ())]


def _entry(model: Model) -> dict[str, Any]:
    if callable(model):
        return {"model": getattr(model, "__name__", "function"), "function": model}
    return {"model": model} if isinstance(model, str) else dict(model)
