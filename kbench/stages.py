"""Store a study's plan, then simulate and judge whatever is left of it."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from kbench.errors import InputError
from kbench.judge.spec import JudgeSpec
from kbench.judge.stage import judge_all
from kbench.models.batch.exchange import Batches
from kbench.models.calls import Calls
from kbench.planning.afresh import set_aside
from kbench.planning.fixed import apply_plan
from kbench.planning.plan import Plan
from kbench.planning.readiness import prepare_judging, prepare_simulating, refuse_small_windows
from kbench.planning.rejudge import copy_run, judging
from kbench.planning.released import system_prompt
from kbench.planning.search import Search, apply_search
from kbench.planning.stored import Stored
from kbench.simulate.stage import Simulation, Target, simulate_all
from kbench.store import FILE_NAME, Store
from kbench.store.search import RoundStore
from kbench.study import Study
from kbench.tables import Tables
from kbench.workers import workers

Step = Literal["simulate", "judge", "report"]
INTERRUPT_POLL = 0.2  # seconds. On Windows, Ctrl-C does not end a wait that has no limit
log = logging.getLogger("kbench")


def run_study(plan: Plan, folder: Path, until: Step, scheduler: str | None, *, fresh: bool = False) -> None:
    async def work(store: RoundStore, plan: Plan) -> None:
        study = plan.study
        simulation = Simulation(
            plan.cases,
            plan.patients,
            study.seed,
            study.turns,
            study.cases.sessions,
            plan.variables,
            study.cases.twins,
        )
        targets = [
            Target(each.label, each, cache(partial(system_prompt, each))) for each in study.live_targets
        ]
        async with Calls(store, budget=study.budget) as calls:
            search = Search(store, plan)
            search.draw()
            prepare_simulating(store, calls, plan, search.unfinished)
            simulate = partial(simulate_all, store, calls, simulation, targets)
            if until == "simulate":
                await simulate()
                if search.unfinished:
                    log.warning(
                        "The search waits for this round's ratings. Run again without --until to go on."
                    )
                return
            refuse_small_windows(store, plan)
            await _judge(store, calls, plan.judges, scheduler, simulate)
            while waiting := search.unfinished:
                store.next_round()
                if not search.draw():
                    log.warning(
                        "The search of %s waits, since its last round gave no result on a critical item. Mend "
                        "that, and run again.",
                        ", ".join(waiting),
                    )
                    break
                await _judge(
                    store, calls, plan.judges, scheduler, partial(simulate, search.title), again=True
                )

    if fresh or not (folder / FILE_NAME).exists():
        plan.check()  # bad input leaves no folder behind, and moves none
    if fresh:
        set_aside(folder)
    with RoundStore(folder) as store:
        with store.transaction():
            plan = apply_plan(store, plan)
            apply_search(store, plan)
        for label in store.records("targets").keys() - {target.label for target in plan.study.targets}:
            log.warning("The study no longer lists the target %r. Its results stay in the run.", label)
        _wait_for(work(store, plan))


def judge_again(
    study: Study, earlier: Tables, folder: Path, until: Step, scheduler: str | None, *, fresh: bool = False
) -> None:
    if folder.resolve() == earlier.folder:
        raise InputError(f"--from makes a new run, so --out must be another folder than {folder}.")
    if fresh or not (folder / FILE_NAME).exists():
        judging(earlier, study, Stored())  # bad input leaves no folder behind, and moves none
    if fresh:
        set_aside(folder)

    async def work(store: Store, judges: list[JudgeSpec]) -> None:
        async with Calls(store, budget=study.budget) as calls:
            await _judge(store, calls, judges, scheduler)

    with Store(folder) as store:
        judges = copy_run(store, earlier, study)
        if until != "simulate":
            _wait_for(work(store, judges))


async def _judge(
    store: Store,
    calls: Calls,
    judges: list[JudgeSpec],
    scheduler: str | None,
    simulate: Callable[[], Awaitable[None]] | None = None,
    *,
    again: bool = False,
) -> None:
    with closing(Batches(store, calls.budget)) as batches:
        # Live judges stay ready from one round to the next.
        prepare_judging(store, calls, batches, [judge for judge in judges if judge.batch or not again])
        if simulate:
            await simulate()
        with workers(1, scheduler) if scheduler else nullcontext() as executor:
            await judge_all(store, judges, calls, batches, executor)


def _wait_for(work: Coroutine[Any, Any, None]) -> None:
    """Run on a loop and thread of its own, since a notebook's loop is already running. An interrupt cancels it."""
    thread = ThreadPoolExecutor(1)
    # On Windows, a loop that is made on the main thread and closed on another leaves signals going to a closed socket.
    loop = thread.submit(asyncio.new_event_loop).result()
    task = loop.create_task(work)

    async def finish() -> None:
        await task

    def drive() -> None:
        gc.freeze()  # one pass of the collector over the imported libraries costs as much as a hundred calls
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(finish())
        finally:
            gc.unfreeze()

    with thread:
        done = thread.submit(drive)
        try:
            while not wait([done], INTERRUPT_POLL).done:
                pass
            done.result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(task.cancel)
            raise
        except ExceptionGroup as group:
            first: BaseException = group
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from None
