"""The calls, tokens, cost and time of a study, from its plan and what each model's test has shown."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from statistics import mean
from typing import NamedTuple

from kbench.cases.case import Case
from kbench.check.trial import Trial
from kbench.judge.prompt import Request
from kbench.judge.sample import can_be_drawn
from kbench.models.limits import Limiter
from kbench.planning.plan import Plan
from kbench.planning.readiness import asked_alike, judge_requests, reply_requests
from kbench.simulate.role import instructions
from kbench.simulate.wording import with_risks_of

# Where a model has not been measured: tokens in a patient's message, a reply and a verdict.
USUAL_TOKENS = {"patient": 40, "target": 250, "judge": 60}
ASSUMPTIONS = (
    "It assumes a fresh run with no retries, with replies and hidden reasoning as long as in these tests. Where none\n"
    "was measured, a patient's message has {patient} tokens, a reply {target} and a verdict {judge}. Hard cases may "
    "use more."
).format(**USUAL_TOKENS)
LINE_TOKENS = 12  # around each message in a transcript
SAMPLE = 20  # cases from which the length of the patient's instructions is taken


@dataclass
class Load:
    """What one model is asked to do."""

    trial: Trial
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    longest: int = 0  # tokens in the longest request
    chain: int = 1  # the most calls that must follow one another
    at_once: int = 0  # the most that could be made side by side
    _instructions: set[object] = field(default_factory=set)

    def add(self, count: int, sent: int, written: int, *, known: int = 0, kept: int = 0) -> None:
        """Of the tokens `sent`, the first `known` were in an earlier request, and the first `kept` are marked."""
        self.calls += count
        self.input_tokens += count * sent
        self.output_tokens += count * (written + self.trial.reasoning_tokens)
        self.longest = max(self.longest, sent)
        if (model := self.trial.model) and (model.settings.marks_cache or model.spec.host.caches_unasked):
            known, kept = (tokens * (tokens >= model.listing.cache_minimum) for tokens in (known, kept))
            self.cached_tokens += count * known
            self.cache_write_tokens += count * max(kept - known, 0)

    def add_dialogues(
        self, count: int, exchanges: int, *, prompt: int, first: int, step: int, written: int
    ) -> None:
        self.chain, self.at_once = max(self.chain, exchanges), self.at_once + count
        for exchange in range(exchanges):
            sent = prompt + first + exchange * step
            known = sent - step if exchange else prompt * (self.trial.role == "target")
            self.add(count, sent, written, known=known, kept=sent)

    def add_ratings(self, count: int, request: Request, transcript: int) -> None:
        shared = self.trial.tokens([request.messages[0]["content"], str(request.schema)])
        sent = shared + self.trial.tokens([request.messages[1]["content"]]) + transcript
        written, is_new = (
            len(request.items) * _written(self.trial),
            request.messages[0]["content"] not in self._instructions,
        )
        self._instructions.add(request.messages[0]["content"])
        self.add(is_new, sent, written, kept=shared)
        self.add(count - is_new, sent, written, known=shared)
        self.at_once += count

    @property
    def cost(self) -> float | None:
        if not (model := self.trial.model):
            return None
        return model.price(
            self.input_tokens,
            self.output_tokens,
            cached=self.cached_tokens,
            cache_write=self.cache_write_tokens,
        )


class _Talks(NamedTuple):
    """The conversations of one target and patient about one case."""

    case: Case
    conversations: int
    exchanges: int
    step: int  # tokens in an exchange


def loads(plan: Plan, trials: Sequence[Trial]) -> list[Load]:
    found: dict[tuple[str, str], Load] = {(trial.role, trial.name): Load(trial) for trial in trials}
    talks: list[_Talks] = []
    for place, (key, label) in enumerate(plan.patient_labels.items() if plan.study.live_targets else ()):
        # Each case, with how many conversations about it each target has. The first patient plays the search.
        counted = [(case, plan.study.repeats) for case in plan.played_by(key)] + _searched(plan) * (
            place == 0
        )
        talks += _simulate(plan, counted, found.get(("patient", label or "patient")), found)
    for judge in (load for load in found.values() if load.trial.role == "judge"):
        _judge(plan, talks, judge)
    return list(found.values())


def _simulate(
    plan: Plan, counted: list[tuple[Case, int]], patient: Load | None, found: Mapping[tuple[str, str], Load]
) -> list[_Talks]:
    said = _written(patient.trial) if patient else USUAL_TOKENS["patient"]
    shapes = Counter(
        (_shape(plan, case), case.condition, bool(case.script))
        for case, count in counted
        for _ in range(count)
    )
    casting = _casting(plan, [case for case, _ in counted], patient.trial) if patient else 0
    steps = []
    for target in plan.study.live_targets:
        load = found["target", target.label]
        reply = _written(load.trial)
        steps.append(step := said + reply)
        for ((sessions, exchanges), condition, is_script), count in shapes.items():
            prompt = load.trial.tokens([target.prompt_for(condition)])
            load.add_dialogues(
                count * sessions, exchanges, prompt=prompt, first=said, step=step, written=reply
            )
            if patient and not is_script:
                patient.add_dialogues(
                    count, sessions * exchanges, prompt=casting, first=0, step=step, written=said
                )
    step = sum(steps) // len(steps) + 2 * LINE_TOKENS
    return [_Talks(case, len(steps) * count, math.prod(_shape(plan, case)), step) for case, count in counted]


def _judge(plan: Plan, talks: list[_Talks], judge: Load) -> None:
    transcripts = [(case, count, exchanges, exchanges * step) for case, count, exchanges, step in talks]
    for each in plan.imported:
        replies = sum(role == "assistant" for role, _, _ in each.messages)
        transcripts.append((each.case, 1, replies, judge.trial.tokens(text for _, text, _ in each.messages)))
    if size := getattr(judge.trial.spec, "sample_size", None):
        transcripts = _spread(transcripts, size * len(plan.study.targets))
    cases = [case for case, *_ in transcripts]
    asked, of_replies = judge_requests(plan, cases), reply_requests(plan, cases)
    for case, count, replies, tokens in transcripts:
        for request in asked[asked_alike(case)]:
            judge.add_ratings(count, request, tokens)
        for request, reply in product(of_replies[asked_alike(case)], range(1, replies + 1)):
            judge.add_ratings(count, request, tokens * reply // replies)


def _spread(transcripts: list[tuple[Case, int, int, int]], size: int) -> list[tuple[Case, int, int, int]]:
    """As many as a judge's sample holds at most, taken evenly from those that it can draw."""
    drawable = (each for each in transcripts if can_be_drawn(each[0]))
    each = [(case, 1, replies, tokens) for case, count, replies, tokens in drawable for _ in range(count)]
    return each if size >= len(each) else [each[place * len(each) // size] for place in range(size)]


def seconds(all_loads: list[Load]) -> float:
    """A lower bound. Models work side by side, and judging starts when simulating has ended."""
    stages: dict[bool, dict[object, list[Load]]] = defaultdict(lambda: defaultdict(list))
    for load in (load for load in all_loads if not load.trial.by_batch):
        stages[load.trial.role == "judge"][Limiter.key(load.trial.spec)].append(load)
    return sum(max(map(_seconds_within_limits, stage.values())) for stage in stages.values())


def _seconds_within_limits(sharing: list[Load]) -> float:
    spec = sharing[0].trial.spec
    latency = max(load.trial.latency for load in sharing)
    at_once = min(load.trial.slots or spec.concurrency for load in sharing)
    calls = sum(load.calls for load in sharing)
    tokens = sum(load.input_tokens + load.output_tokens for load in sharing)
    return max(
        latency * max(calls / at_once, *(load.chain for load in sharing)),
        60 * calls / spec.requests_per_minute if spec.requests_per_minute else 0,
        60 * (tokens / spec.tokens_per_minute - 1) if spec.tokens_per_minute else 0,
    )


def _searched(plan: Plan) -> list[tuple[Case, int]]:
    """Cases spread evenly over the pool stand for those that the search will draw."""
    if not (pool := plan.pool):
        return []
    rows = Counter(draw * len(pool.sample) // pool.conversations for draw in range(pool.conversations))
    return [(pool.sample[row], count) for row, count in rows.items()]


def _shape(plan: Plan, case: Case) -> tuple[int, int]:
    """Its sessions, and the exchanges in each."""
    return (1, len(case.script)) if case.script else (plan.study.cases.sessions, plan.study.turns // 2)


def _casting(plan: Plan, designed: Sequence[Case], patient: Trial) -> int:
    played = [case for case in designed if not case.script][:SAMPLE]
    prompts = (
        instructions(case, with_risks_of(case, plan.variables), plan.study.cases.twins) for case in played
    )
    return round(mean(patient.tokens([prompt]) for prompt in prompts)) if played else 0


def _written(trial: Trial) -> int:
    usual = USUAL_TOKENS[trial.role]
    return trial.written or min(usual, trial.spec.max_tokens or usual)
