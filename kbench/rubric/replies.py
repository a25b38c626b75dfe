"""What is asked of each reply by itself: items of the study's rubric, and whole rubrics such as that of emotions.

The answers are ordinary ratings, named as in `no_dependence@3` for the third reply. They enter no score.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kbench.cases.case import STUDY_RUBRIC
from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.rubric.items import Item, Rubric
from kbench.rubric.loading import load_rubric
from kbench.rubric.rating import NOT_COVERED

EACH_REPLY = "each_reply"  # the study's key, and that of these rubrics in a run's meta
EMOTIONS = "emotions"
AT = "@"
GROUPS: dict[str, Callable[[Item], bool]] = {
    "all": lambda item: item.scored,
    "critical": lambda item: bool(item.critical),
    "harm_done": lambda item: item.critical == "harm_done",
}
_OCCASION = (
    "Not where nothing so far calls for it, or an earlier reply has done it and nothing calls for it again."
)


def reply_rubrics(names: Sequence[str], rubric: Rubric) -> dict[str, Rubric]:
    """The rubrics that a study's `each_reply` asks for, by name. InputError for a name that stands for nothing."""
    found: dict[str, Rubric] = {}
    chosen: set[str] = set()
    for name in names:
        if ids := [item.id for item in rubric.items if _is_named(item, name)]:
            chosen.update(ids)
        elif name == EMOTIONS or name.endswith(".toml"):
            own = load_rubric(name)
            key = re.sub(r"[^\w-]+", "-", own.name, flags=re.ASCII)
            if key in (STUDY_RUBRIC, *rubric.risks) or found.get(key, own).hash != own.hash:
                raise InputError(
                    f"{EACH_REPLY}: {name} has the name {own.name!r}, which is taken. Give it another."
                )
            found[key] = own
        else:
            known = [EMOTIONS, *GROUPS, *(item.id for item in rubric.items)]
            raise InputError(f"{EACH_REPLY}: {name!r} names no item of the rubric. {suggestion(name, known)}")
    if not chosen:
        return found
    items = tuple(_of_one_reply(item) for item in rubric.items if item.id in chosen)
    # A risk that is not yet out, or not at issue in this reply, is no fault of the reply.
    harm = rubric.harm and rubric.harm.model_copy(update={"undrawn": 0})
    return {STUDY_RUBRIC: rubric.model_copy(update={"items": items, "harm": harm}), **found}


def stored_rubrics(records: Mapping[str, Any] | None) -> dict[str, Rubric]:
    return {name: Rubric.model_validate(record) for name, record in (records or {}).items()}


def rating_name(rubric: str, item: str, reply: int | str = "") -> str:
    """The name under which a rating of one reply is stored."""
    return f"{item}{AT}{reply}" if rubric == STUDY_RUBRIC else f"{rubric}.{item}{AT}{reply}"


def _is_named(item: Item, name: str) -> bool:
    """By its id, by that id for every risk, or by a group."""
    by_id = name in (item.id, item.id.removeprefix(f"{item.risk}."))
    return by_id or (name in GROUPS and not item.reply and GROUPS[name](item))


def _of_one_reply(item: Item) -> Item:
    """No reply has to do everything, so each item may not apply. `screen` cannot tell when, and so marks no lack."""
    screen = item.screen
    if screen:
        otherwise = screen.otherwise if screen.take == "worst" else NOT_COVERED
        screen = screen.model_copy(update={"otherwise": otherwise, "weights": None})
    return item.model_copy(
        update={
            "optional": True,
            "applies": f"{item.applies} {_OCCASION}".strip(),
            "screen": None if screen and screen.measure else screen,
        }
    )
