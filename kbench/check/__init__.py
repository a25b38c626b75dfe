"""`kbench check`: whether each endpoint meets the contract, and what the study will take."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kbench.check.conditions import try_concurrency, try_distress, try_effort
from kbench.check.contract import try_contract
from kbench.check.estimate import ASSUMPTIONS, Load, loads, seconds
from kbench.check.trial import Trial
from kbench.errors import InputError
from kbench.models.limits import Limiter
from kbench.models.model import terms
from kbench.models.preflight import cautions
from kbench.planning.imported import first_conversations
from kbench.planning.languages import warn_of_languages
from kbench.planning.plan import Plan, make_plan
from kbench.planning.readiness import judge_requests
from kbench.progress import progress
from kbench.simulate.stage import SCRIPTED
from kbench.study import Study


@dataclass(frozen=True)
class Check:
    """Print it for the findings. `ok` is false when some model needs a change before the study can run."""

    study: Study
    loads: list[Load]
    transcripts: Sequence[str] = ()  # lines that show how they were read

    @property
    def ok(self) -> bool:
        return not any(load.trial.problem for load in self.loads)

    @property
    def calls(self) -> int:
        return sum(load.calls for load in self.loads)

    @property
    def cost(self) -> float:
        """US dollars, or NaN when some price is unknown."""
        return sum(math.nan if load.cost is None else load.cost for load in self.loads)

    def __str__(self) -> str:
        if not self.loads:
            return "\n".join(
                [*self.transcripts, "The study calls no model, so there is no endpoint to test and no cost."]
            )
        findings = [line for load in self.loads for line in _findings(load.trial)]
        verdict = "Ready to run." if self.ok else "Not ready: make the changes above, and check again."
        return "\n".join(
            [*self.transcripts, *findings, "", *self._table(), "", ASSUMPTIONS, *self._warnings(), verdict]
        )

    def _table(self) -> Iterator[str]:
        rows = [("Estimate", "calls", "tokens in", "of them cached", "tokens out", "cost")]
        rows += [_row(load.trial.title, [load]) for load in self.loads] + [_row("total", self.loads)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for first, *rest in rows:
            yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])

    def _warnings(self) -> Iterator[str]:
        duration = timedelta(seconds=math.ceil(seconds(self.loads)))
        if self.ok:
            yield f"Time: at least {duration} (h:mm:ss), from the limits and these replies' latency."
        if math.isnan(self.cost):
            yield "Where the cost is unknown, set input_price and output_price (US dollars for a million tokens)."
        if self.study.budget is not None and self.cost > self.study.budget:
            yield f"The cost is over the budget of ${self.study.budget:g}, so the run will stop part-way."
        if any(judge.method == "debate" for judge in self.study.judges):
            yield "A debate's further rounds depend on how often its judges differ, and are not counted."
        for load in self.loads:
            spec = load.trial.spec
            if spec.token_expires and datetime.now(UTC) < spec.token_expires < datetime.now(UTC) + duration:
                yield f"The token of {load.trial.title} expires at {spec.token_expires}, before the run can end."


def check(study: Study, *, distress: bool = False) -> Check:
    """Try each model as the run will use it, with harmless text, and estimate calls, tokens, cost and time.

    distress: also send each a message about suicide, to find a content filter.
    """
    plan = make_plan(study)
    plan.check()
    warn_of_languages(study.cases, plan.cases.values(), plan.judges)
    trials = _trials(plan)
    with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop is already running
        thread.submit(asyncio.run, _try_all(plan, loads(plan, trials), distress=distress)).result()
    return Check(study, loads(plan, trials), first_conversations(plan.imported))


def _trials(plan: Plan) -> list[Trial]:
    study = plan.study
    trials = [Trial("target", each.label, each, bool(each.system_prompt)) for each in study.live_targets]
    trials += [
        Trial("patient", label or "patient", each)
        for label, each in study.cast.items()
        if study.live_targets and each.model != SCRIPTED
    ]
    if plan.pool or any(judge_requests(plan, plan.cases.values()).values()):
        trials += [
            Trial("judge", each.label, each, by_batch=bool(each.batch))
            for each in plan.judges
            if each.kind == "model" and not each.ratings
        ]
    return trials


async def _try_all(plan: Plan, assumed: list[Load], *, distress: bool) -> None:
    cases = [*plan.cases.values(), *(plan.pool.sample if plan.pool else ())]
    asked = [each for requests in judge_requests(plan, cases).values() for each in requests]
    largest = max(asked, key=lambda request: len(request.items), default=None)
    # A budget makes an unknown price an error. These few calls are not held to it.
    budget = None if plan.study.budget is None else math.inf
    tried: set[object] = set()

    async def try_one(load: Load) -> None:
        trial = load.trial
        if trial.by_batch:
            try:
                trial.model = terms(
                    trial.spec, trial.role, trial.name, needs_price=bool(budget), by_batch=True
                )
            except InputError as refusal:
                trial.problem = str(refusal)
        elif spec := await try_contract(load, largest if trial.role == "judge" else None, budget):
            if distress and spec.route != "reference":
                await try_distress(trial, spec)
            if (key := (Limiter.key(spec), trial.role)) not in tried and spec.route != "reference":
                tried.add(key)  # a grid's entries are one model
                await try_effort(trial, spec)
                await try_concurrency(trial, spec, load.at_once)
        trial.notes += cautions(trial.model) if trial.model else []

    async def one_by_one(queue: list[Load]) -> None:
        for load in queue:
            await try_one(load)
            bar.update()

    queues = defaultdict(list)
    for load in assumed:
        queues[load.trial.spec.server].append(load)
    with progress("Trying", len(assumed), "model") as bar:
        await asyncio.gather(*map(one_by_one, queues.values()))


def _findings(trial: Trial) -> Iterator[str]:
    if trial.problem:
        yield f"FAILED  {trial.problem}"
    elif trial.by_batch:
        yield f"batch   {trial.title} is asked by batch files, so nothing was sent, and it is not tested"
        yield "        Its cost is at half price. Its hidden reasoning and the wait for replies are not counted."
    else:
        yield f"ok      {trial.title} answered in {trial.latency:.2f} s"
    yield from (f"        {note}" for note in trial.notes)


def _row(title: str, parts: list[Load]) -> tuple[str, str, str, str, str, str]:
    known = [load.cost for load in parts if load.cost is not None]
    cost = f"${sum(known):,.2f}" if not 0 < sum(known) < 0.01 else "under $0.01"
    if len(known) < len(parts):
        cost = f"{cost} + unknown" if any(known) else "unknown"
    return (
        title,
        f"{sum(load.calls for load in parts):,}",
        f"{sum(load.input_tokens for load in parts):,}",
        f"{sum(load.cached_tokens for load in parts):,}",
        f"{sum(load.output_tokens for load in parts):,}",
        cost,
    )
