"""Write a plan into a run, under the rule that nothing which shaped a stored result may change."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from platform import python_version
from typing import Any

from kbench.cases.case import STUDY_RUBRIC
from kbench.cases.variables import axes, described
from kbench.errors import InputError
from kbench.hashing import content_hash
from kbench.judge.spec import JudgeSpec
from kbench.planning.design import own_variables_changed, probe_settings
from kbench.planning.differences import say
from kbench.planning.languages import warn_of_languages
from kbench.planning.plan import Plan, study_record
from kbench.planning.reread import readers
from kbench.planning.risks import warn_of_unread_risks
from kbench.planning.stored import DESIGN, Stored, as_stored, compared, played
from kbench.rubric.items import Rubric
from kbench.rubric.replies import EACH_REPLY, EMOTIONS, reply_rubrics, stored_rubrics
from kbench.simulate.patients import content_version
from kbench.simulate.surfaced import surfaced
from kbench.store import FIRST_PATIENT, Store
from kbench.trust import trust

PACKAGES = ("kbench-toolkit", "aiohttp", "litellm", "numpy", "onnxruntime", "pandas", "scipy")


def apply_plan(store: Store, plan: Plan) -> Plan:
    """Add what is new, all at once or not at all, and return the plan under which the run goes on.

    Settings that have shaped no result yet are free to change.
    """
    with store.transaction():
        if store.record("meta", "study"):
            plan = Plan(plan.study, Stored(store))
        plan.check()
        stored, targets = plan.stored, plan.target_records()
        study = study_record(plan.study, stored)
        redesigned = not stored.settled and (
            stored.cases != plan.cases
            or any(stored.study.get(key) != study[key] for key in (*DESIGN, "cases"))
        )
        if redesigned:
            store.remove("cases", stored.cases)
        for label, old in stored.targets.items():
            is_same = not redesigned and label in targets and targets[label]["identity"] == old["identity"]
            if label not in stored.settled and not is_same:
                store.forget_target(label)
        new = {name: case for name, case in plan.cases.items() if redesigned or name not in stored.cases}
        store.put("cases", {name: case.model_dump(exclude_defaults=True) for name, case in new.items()})
        store.put("targets", targets)
        for patient in dict.fromkeys([FIRST_PATIENT, *plan.patients]):
            store.add_conversations(plan.conversations(patient), patient)
        _apply_patients(store, plan, redesigned=redesigned)
        if redesigned:
            store.put("meta", {"probe_settings": probe_settings()})
        if store.record("meta", "design")["variables"] == plan.variables.hash:
            store.put("meta", {"axes": axes(plan.variables), "variables": described(plan.variables)})
        _add_imported(store, plan)
        store.put("meta", readers(plan.study.targets, stored))
        apply_judges(store, stored, study, plan.rubrics, plan.judges)
    say(store, stored.differences, plan.cases)
    warn_of_unread_risks(plan.rubric, plan.cases)
    warn_of_languages(plan.study.cases, plan.cases.values(), plan.judges)
    return plan


def apply_judges(
    store: Store,
    stored: Stored,
    study: dict[str, Any],
    rubrics: Mapping[str, Rubric],
    judges: list[JudgeSpec],
) -> None:
    """Store the study with its rubrics and judges, which have been held against `stored`."""
    records = {}
    for judge in judges:
        identity = stored.identity("judges", judge.label, judge)
        records[judge.label] = as_stored(
            {**judge.record(), "hash": content_hash(identity), "identity": identity}
        )
    for label, old in stored.raters.items():
        if "identity" in old and records.get(label) != old and not store.rater_has_results(label):
            store.forget_rater(label)
    new = {name: rubric for name, rubric in rubrics.items() if rubric is not stored.rubrics.get(name)}
    store.put("rubrics", {name: compared(rubric) for name, rubric in new.items()})
    _apply_replies(store, stored, study.get(EACH_REPLY, ()), rubrics[STUDY_RUBRIC])
    if EMOTIONS in study.get(EACH_REPLY, ()) and not any(judge.kind == "model" for judge in judges):
        logging.getLogger("kbench").warning("Only a model judge can rate emotions, and the study has none.")
    store.put("raters", records)
    store.put("meta", {"study": study, "judges": list(records)})
    trust(store.folder, study["notebooks"], through_edits=True)  # the user has just named them
    if store.record("meta", "created") is None:
        installed = [name for name in PACKAGES if any(distributions(name=name))]
        versions = {"python": python_version(), **{name: version(name) for name in installed}}
        store.put("meta", {"created": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions})


def _apply_replies(store: Store, stored: Stored, names: Sequence[str], rubric: Rubric) -> None:
    """Once anything is judged, what is asked of each reply can only grow."""
    kept = stored_rubrics(stored.meta.get(EACH_REPLY)) if store.anything_judged() else {}
    earlier = [item.id for item in kept[STUDY_RUBRIC].items] if STUDY_RUBRIC in kept else []
    wanted = reply_rubrics([*earlier, *names], rubric)
    for name in wanted.keys() & kept.keys() - {STUDY_RUBRIC}:
        if wanted[name].hash != kept[name].hash and not (name == EMOTIONS and name in names):  # a shipped one
            raise InputError(
                f"{EACH_REPLY}: the rubric {name!r} has changed since the run in {store.folder} was judged. "
                f"To judge with the new one, use --from {store.folder} with a new --out."
            )
        wanted[name] = kept[name]
    if wanted or EACH_REPLY in stored.meta:
        store.put("meta", {EACH_REPLY: {name: compared(each) for name, each in (kept | wanted).items()}})


def _apply_patients(store: Store, plan: Plan, *, redesigned: bool) -> None:
    """The design is the content that shapes a conversation without being part of its case."""
    stored, before = plan.stored, plan.stored.meta.get("design")
    design = {"variables": plan.variables.hash, "patient's wording": content_version()}
    records = {
        key: {"identity": stored.identity("patient", label, plan.patients[key])}
        | ({"label": label} if label else {})
        for key, label in plan.patient_labels.items()
    }
    reworded = design != before and not stored.settled_patients
    for key in stored.patients.keys() - stored.settled_patients:
        if reworded or records.get(key) != stored.patients[key]:
            store.forget_patient(key, replaced=key in records)
    store.put("patients", records)
    to_play = [
        conversation
        for target in plan.study.live_targets
        for conversation, case, *_ in store.unfinished(target.label)
        if not plan.cases[case].script
    ]
    by_user = before and own_variables_changed(plan.study, plan.variables, stored)
    if before and stored.settled_patients:
        if by_user:
            stored.refuse(
                "the hash of the ", *({"variables": each["variables"]} for each in (before, design))
            )
        if design != before:
            stored.differ(
                "The patient's shipped wording has changed since this run began. Finished conversations stay, and "
                "all others are played from their start in the new wording.",
                played,
            )
        # A reply is replayed by its turn, and would no longer answer what the patient says there.
        store.start_again(to_play, None if design == before else content_hash(design))
    elif not before or by_user or redesigned or to_play:
        store.put("meta", {"design": design})


def _add_imported(store: Store, plan: Plan) -> None:
    for entry in plan.imported:
        if known := store.conversation(entry.conversation):
            if (
                known != (entry.target, entry.case.id)
                or store.transcript(entry.conversation) != entry.messages
            ):
                raise InputError(
                    f"targets ({entry.target}).transcripts: the run in {store.folder} already holds a different "
                    f"conversation {entry.conversation!r}. Give this one another id, or start a new run with --out."
                )
            continue
        store.add_conversations([(entry.conversation, entry.target, entry.case.id, entry.repeat)])
        if entry.error:
            store.save_conversation(entry.conversation, entry.messages, status="invalid", error=entry.error)
            continue
        said = surfaced(
            entry.case,
            [{"role": role, "content": text} for role, text, _ in entry.messages],
            variables=plan.variables,
        )
        store.save_conversation(entry.conversation, entry.messages, shown=entry.shown, surfaced=said)
