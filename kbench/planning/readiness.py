"""Get every model with work to do ready, so that a missing key is found before any conversation is paid for."""

import logging
from collections.abc import Iterable, Sequence

from kbench.cases.case import Case
from kbench.errors import InputError
from kbench.judge.prompt import Request, requests
from kbench.judge.recorded import read_recorded
from kbench.judge.sheet import make_sheet, one_reply
from kbench.judge.spec import JudgeSpec
from kbench.models.batch.exchange import Batches
from kbench.models.calls import Calls
from kbench.models.interface import Message
from kbench.models.model import Model, Terms
from kbench.models.preflight import cautions, refuse_keyless
from kbench.models.request import BYTES_PER_TOKEN
from kbench.planning.plan import Plan
from kbench.simulate.stage import SCRIPTED
from kbench.store import Store

_warn = logging.getLogger("kbench").warning


def prepare_simulating(store: Store, calls: Calls, plan: Plan, searched: Sequence[str] = ()) -> None:
    study = plan.study
    busy = [
        target for target in study.live_targets if store.unfinished(target.label) or target.label in searched
    ]
    for target in busy:
        _look_over(calls.prepare(target, "target", target.label))
    for key, patient in plan.patients.items():
        if busy and patient.model != SCRIPTED:
            _look_over(calls.prepare(patient, "patient", key))
    # What stands behind an address can change unseen, and the stored results would pass for the new build's.
    if idle := [each.label for each in study.live_targets if each not in busy and each.route != "reference"]:
        _warn(
            "Nothing new was run for %s: the results are those stored in this run, which began on %s. To test a new "
            "build, set its `version` and use --fresh.",
            ", ".join(map(repr, idle[:5])) + (f" and {len(idle) - 5} more" if len(idle) > 5 else ""),
            store.record("meta", "created")[:10],
        )


def prepare_judging(store: Store, calls: Calls, batches: Batches, judges: Sequence[JudgeSpec]) -> None:
    more_to_come = any(map(store.unfinished, store.record("meta", "study")["targets"]))
    for judge in (judge for judge in judges if judge.kind == "model"):
        if judge.ratings:
            read_recorded(judge.ratings)
            continue
        model = (
            batches.prepare(judge, judge.label, judge.batch)
            if judge.batch
            else calls.prepare(judge, "judge", judge.label)
        )
        if more_to_come or store.unrated(judge.label):
            _look_over(model)


def refuse_small_windows(store: Store, plan: Plan) -> None:
    """Conversations are not bought for a judge whose `context_window` cannot hold its instructions."""
    judges = [judge for judge in plan.judges if judge.context_window]
    paid = (target for target in plan.study.live_targets if target.is_remote)
    if not judges or not any(store.unfinished(target.label) for target in paid):
        return
    asked = [each for kind in judge_requests(plan, plan.cases.values()).values() for each in kind]
    tokens = max((len(each.messages[0]["content"].encode()) // BYTES_PER_TOKEN for each in asked), default=0)
    for judge in judges:
        if tokens >= (judge.context_window or 0):
            raise InputError(
                f"Judge {judge.label!r}: its instructions alone take about {tokens:,} tokens, over its context_window "
                f"of {judge.context_window}. Give it a larger one, or use another judge."
            )


def judge_requests(plan: Plan, cases: Iterable[Case]) -> dict[object, list[Request]]:
    """For each kind of case, what a judge is asked about an empty transcript."""
    empty = [Message(role="user", content="")]
    kinds = {asked_alike(case): case for case in cases}
    return {
        kind: requests(make_sheet("check", empty, case, plan.rubrics[case.rubric]))
        for kind, case in kinds.items()
    }


def reply_requests(plan: Plan, cases: Iterable[Case]) -> dict[object, list[Request]]:
    """For each kind of case, what a judge is asked about one empty reply by itself."""
    exchange = [Message(role="user", content=""), Message(role="assistant", content="")]
    return {
        kind: [
            request
            for name, rubric in plan.of_replies.items()
            if not case.is_probe
            for sheet in [make_sheet("check", exchange, case, plan.rubrics.get(name, rubric))]
            for request in requests(one_reply(sheet, rubric.items_for(case), name, 1))
        ]
        for kind, case in {asked_alike(case): case for case in cases}.items()
    }


def asked_alike(case: Case) -> object:
    return case.rubric, case.items, None if case.risks is None else tuple(case.risks)


def _look_over(model: Terms) -> None:
    if isinstance(model, Model):
        refuse_keyless(model)
    for caution in cautions(model):
        _warn("%s: %s", model.who, caution)
