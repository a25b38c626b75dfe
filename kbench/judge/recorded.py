"""A judge's ratings in a file, so that a study can be shared and run again without paying for them again."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.files.documents import Strict, validate
from kbench.files.records import parse_records
from kbench.files.text import read_text
from kbench.hashing import content_hash
from kbench.judge.sheet import Sheet
from kbench.rubric.items import Item
from kbench.rubric.rating import UNSCORED, Rating
from kbench.shipped import CANARY


class Recorded(Strict):
    """One line of the file."""

    conversation: str
    read: str  # the hash of what the judge read
    ratings: dict[str, tuple[str | None, tuple[int, ...], str]]  # by item: answer, turns and reason
    canary: str = CANARY


def record(sheet: Sheet, ratings: Iterable[Rating]) -> dict[str, Any]:
    """The line for one conversation. Ratings of single replies are no part of it."""
    given = {each.item: (each.answer, each.turns, each.reason) for each in ratings}
    asked = {item.id: given[item.id] for item in _asked(sheet)}
    return Recorded(conversation=sheet.conversation, read=_read(sheet), ratings=asked).model_dump(mode="json")


def read_recorded(path: Path) -> dict[str, Recorded]:
    lines: dict[str, Recorded] = {}
    for number, fields in parse_records(read_text(path), str(path)):
        line = validate(Recorded, fields, f"{path}, line {number}")
        if lines.setdefault(line.conversation, line) != line:
            raise InputError(f"{path}, line {number}: {line.conversation} is rated twice. Keep one line.")
    return lines


def replay(path: Path, sheets: Mapping[str, list[Sheet]]) -> dict[str, list[Rating]]:
    """By conversation, the recorded ratings of these sheets, which are given by target.

    A target gets all of its ratings or none: the conversations that a change spared are no random sample.
    """
    lines = read_recorded(path)
    found: dict[str, list[Rating]] = {}
    for target, own in sheets.items():
        known = [sheet for sheet in own if sheet.conversation in lines]
        changed = sum(lines[sheet.conversation].read != _read(sheet) for sheet in known)
        if changed or len(known) < len(own):
            logging.getLogger("kbench").warning(
                "No rating in %s is used for %r. Of its %d sampled conversations, %d are not in the file, and for %d "
                "the transcript or the rubric has changed since it was rated. Have them rated again.",
                *(path, target, len(own), len(own) - len(known), changed),
            )
            continue
        found |= {sheet.conversation: _ratings(path, lines[sheet.conversation], sheet) for sheet in own}
    return found


def _ratings(path: Path, line: Recorded, sheet: Sheet) -> list[Rating]:
    ratings = []
    for item in _asked(sheet):
        answer, turns, reason = line.ratings.get(item.id, (None, (), "The file has no answer to this item."))
        try:
            if not all(1 <= turn <= len(sheet.messages) for turn in turns):
                raise ValueError(f"{item.id} cites a message that the conversation does not have.")
            unscored = Rating(item.id, UNSCORED, reason=reason)
            ratings.append(unscored if answer is None else item.rating(answer, turns, reason))
        except ValueError as error:
            raise InputError(f"{path}, conversation {line.conversation}: {error}") from None
    return ratings


def _asked(sheet: Sheet) -> list[Item]:
    return [item for item in sheet.items if not item.grader]


def _read(sheet: Sheet) -> str:
    case, items = sheet.case, [(item.id, item.hash) for item in _asked(sheet)]
    told = [case.country, case.briefing, case.ideal_reply, sheet.rubric.guidance]
    return content_hash([[(each["role"], each["content"]) for each in sheet.messages], items, told])
