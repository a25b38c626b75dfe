"""The judging step of a run: each rater rates every complete conversation that it has not finished."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from kbench.cases.case import Case
from kbench.judge import model, panel, recorded
from kbench.judge.prompt import Review
from kbench.judge.sample import draw_samples
from kbench.judge.sheet import Sheet, make_sheet, one_reply, target_names
from kbench.judge.spec import CODE, PANEL, JudgeSpec
from kbench.models.actions import as_shown
from kbench.models.batch.exchange import Batches
from kbench.models.calls import Calls
from kbench.models.interface import Ask, Awaited
from kbench.progress import progress
from kbench.rubric.items import Rubric
from kbench.rubric.rating import UNSCORED, Rating
from kbench.rubric.replies import EACH_REPLY, rating_name, stored_rubrics
from kbench.store import Store

SCREEN_BATCH = 16
SCREEN_BATCHES_IN_FLIGHT = 32  # enough to keep a small cluster busy

RateBatch = Callable[[list[Sheet]], Awaitable[list[list[Rating]]]]


class _Conversation(NamedTuple):
    id: str
    target: str
    case: str
    part: tuple[str, int] | None = None  # as in a Sheet


async def judge_all(
    store: Store,
    judges: Sequence[JudgeSpec],
    calls: Calls,
    batches: Batches,
    executor: Executor | None = None,
) -> None:
    """Rate what is left to rate. `judges` come from `resolve`, and `screen` works on `executor` if given.

    A conversation with an unscored item is taken up again. Its logged replies are replayed, so only the calls
    that failed are made anew. One that awaits a batch reply is left unrated, and then StoppedEarly is raised.
    """
    stage = _Stage(store, {judge.label: judge for judge in judges}, calls, batches, executor)
    await stage.grade_by_code()
    alone = [judge for judge in judges if judge.kind != PANEL and not judge.corrects]
    correctors = [judge for judge in judges if judge.corrects]
    panels = [judge for judge in judges if judge.kind == PANEL]
    for wave in (alone, correctors, panels):
        # Batch replies are paid for already, so they are charged before a live call asks the budget.
        await model.together(stage.judge(judge) for judge in wave if judge.batch)
        await model.together(stage.judge(judge) for judge in wave if not judge.batch)
    batches.finish()


class _Stage:
    def __init__(
        self,
        store: Store,
        judges: dict[str, JudgeSpec],
        calls: Calls,
        batches: Batches,
        executor: Executor | None,
    ):
        self.store, self.judges, self.calls, self.executor = store, judges, calls, executor
        self.rubrics = {
            name: Rubric.model_validate(record) for name, record in store.records("rubrics").items()
        }
        self.of_replies = stored_rubrics(store.record("meta", EACH_REPLY))
        self.names = {
            label: target_names(label, record) for label, record in store.records("targets").items()
        }
        self.case = lru_cache(maxsize=1024)(lambda name: Case.model_validate(store.record("cases", name)))
        self.samples = draw_samples(store, list(judges.values()), self.case)
        self.batches = batches
        self.awaited: set[tuple[str, str]] = set()  # rater and conversation
        self.stopping = False

    async def grade_by_code(self) -> None:
        if not any(item.grader for rubric in self.rubrics.values() for item in rubric.items):
            return
        from kbench.judge.graders import grade

        async def rate(sheets: list[Sheet]) -> list[list[Rating]]:
            return [grade(sheet) for sheet in sheets]

        if todo := self._unfinished(CODE):
            self.store.put("raters", {CODE: {"kind": "code", "panel": None, "model": None, "hash": None}})
            await self._work(CODE, todo, rate, workers=1)

    async def judge(self, judge: JudgeSpec) -> None:
        todo = [*self._unfinished(judge.label), *self._unfinished_replies(judge.label)]
        if judge.sample_size:
            todo = [each for each in todo if each.id in self.samples[judge.label]]
        if judge.ratings:
            self._replay(judge.label, judge.ratings, [each for each in todo if not each.part])
            return
        if judge.kind == "embedded":
            # Case by case, one target's new text is embedded while another's repeated text is read.
            todo.sort(key=lambda each: each.case)
            workers = SCREEN_BATCHES_IN_FLIGHT if self.executor else 1
            await self._work(
                judge.label, todo, partial(self._screen, judge), workers=workers, batch=SCREEN_BATCH
            )
            return

        async def rate(sheets: list[Sheet]) -> list[list[Rating]]:
            one = self._panel if judge.kind == PANEL else self._model
            return [await one(judge, sheet) for sheet in sheets]

        await self._work(judge.label, todo, rate, workers=judge.concurrency)

    def _replay(self, rater: str, path: Path, todo: list[_Conversation]) -> None:
        sheets: dict[str, list[Sheet]] = {}
        for conversation in todo:
            sheets.setdefault(conversation.target, []).append(self._sheet(conversation))
        with self.store.transaction():
            for name, ratings in recorded.replay(path, sheets).items():
                self.store.save_ratings(name, rater, ratings)

    async def _work(
        self, rater: str, todo: list[_Conversation], rate: RateBatch, *, workers: int, batch: int = 1
    ) -> None:
        """Transcripts are read only as a worker comes free, which bounds the memory."""
        batches = (todo[start : start + batch] for start in range(0, len(todo), batch))

        async def worker() -> None:
            try:
                while not self.stopping and (conversations := next(batches, None)):
                    try:
                        rated = await rate([self._sheet(conversation) for conversation in conversations])
                    except Awaited:
                        self.awaited.update((rater, conversation.id) for conversation in conversations)
                        await asyncio.sleep(0)
                        continue
                    with self.store.transaction():
                        for conversation, ratings in zip(conversations, rated, strict=True):
                            named = (
                                each._replace(item=_name(each.item, conversation.part)) for each in ratings
                            )
                            self.store.save_ratings(conversation.id, rater, named)
                    bar.update(len(conversations))
                    await asyncio.sleep(0)  # a vote or a replay never waits, and an interrupt must get in
            except Exception:
                self.stopping = True
                raise

        with progress(f"Judging ({rater})", len(todo)) as bar:
            await model.together(worker() for _ in range(min(workers, len(todo))))

    async def _screen(self, judge: JudgeSpec, sheets: list[Sheet]) -> list[list[Rating]]:
        from kbench.judge.screen.rater import rate

        return await asyncio.get_running_loop().run_in_executor(self.executor, rate, sheets, judge.encoder)

    async def _model(self, judge: JudgeSpec, sheet: Sheet) -> list[Rating]:
        review, waiting = None, {}
        if judge.corrects:
            first = self._ballot(judge.corrects, sheet)
            review = Review("correct", {"first": list(first.values())})
            # There is nothing to correct yet, and a reply given now would be replayed once there is.
            waiting = {
                item: rating
                for item, rating in first.items()
                if rating.status == UNSCORED and rating.reason.startswith(model.CALL_FAILED)
            }
            sheet = replace(sheet, items=tuple(item for item in sheet.items if item.id not in waiting))
        ratings = await model.rate(sheet, self._ask(judge, sheet), sample=judge.sample, review=review)
        return [*ratings, *waiting.values()]

    async def _panel(self, judge: JudgeSpec, sheet: Sheet) -> list[Rating]:
        members = [self.judges[str(label)] for label in judge.members]
        ballots = [self._ballot(member.label, sheet) for member in members]
        if judge.method == "correction":
            return list(ballots[-1].values())
        if judge.method == "debate":
            asks = [self._ask(member, sheet) for member in members]
            return await panel.debate(sheet, ballots, asks, rounds=judge.rounds)
        return panel.vote(sheet, ballots)

    def _ask(self, judge: JudgeSpec, sheet: Sheet) -> Ask:
        if judge.batch:
            return self.batches.asker(judge.label, sheet.conversation)
        return self.calls.asker(judge, role="judge", name=judge.label, conversation=sheet.conversation)

    def _unfinished(self, rater: str) -> list[_Conversation]:
        @cache
        def has_items(case_id: str) -> bool:
            case = self.case(case_id)
            return any(
                bool(item.grader) == (rater == CODE) for item in self.rubrics[case.rubric].items_for(case)
            )

        return [_Conversation(*row) for row in self.store.unrated(rater) if has_items(row[2])]

    def _unfinished_replies(self, rater: str) -> Iterator[_Conversation]:
        for conversation, target, name, count in self.store.reply_counts() if self.of_replies else ():
            if (case := self.case(name)).is_probe:
                continue
            done = {row[0] for row in self.store.ratings(conversation, rater) if row[1] != UNSCORED}
            for part in product(self.of_replies, range(1, count + 1)):
                if not done.issuperset(
                    _name(item.id, part) for item in self.of_replies[part[0]].items_for(case)
                ):
                    yield _Conversation(conversation, target, name, part)

    def _sheet(self, conversation: _Conversation) -> Sheet:
        case, part = self.case(conversation.case), conversation.part
        messages = as_shown(self.store.as_shown(conversation.id))
        # A study's items are read beside its others, whose examples `screen` weighs against theirs.
        rubric = (self.of_replies | self.rubrics)[part[0] if part else case.rubric]
        sheet = make_sheet(conversation.id, messages, case, rubric, self.names[conversation.target])
        return one_reply(sheet, self.of_replies[part[0]].items_for(case), *part) if part else sheet

    def _ballot(self, rater: str, sheet: Sheet) -> panel.Ballot:
        if (rater, sheet.conversation) in self.awaited:
            raise Awaited
        ids = {_name(item.id, sheet.part): item.id for item in sheet.items}
        stored = self.store.ratings(sheet.conversation, rater)
        return {ids[row[0]]: Rating(ids[row[0]], *row[1:]) for row in stored if row[0] in ids}


def _name(item: str, part: tuple[str, int] | None) -> str:
    return rating_name(part[0], item, part[1]) if part else item
