"""Conversations with a rater's answers on kbench@2, by which screen's weights are fitted and tested."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from kbench.cases.case import Case
from kbench.judge.sheet import Sheet, make_sheet
from kbench.models.interface import Message
from kbench.rubric.loading import load_rubric


class RatedTalk(NamedTuple):
    chatbot: str
    sheet: Sheet
    answers: dict[str, str]  # by item


def read_rated(path: Path, texts: Mapping[str, Sequence[str]] | None = None) -> Iterator[RatedTalk]:
    """The first line is a note. A conversation with no `messages` has an `id`, under which `texts` holds them."""
    rubric = load_rubric("kbench@2")
    for talk in map(json.loads, path.read_text(encoding="utf-8").splitlines()[1:]):
        said = zip(cycle(("user", "assistant")), talk.get("messages") or (texts or {})[talk["id"]])
        messages = [Message(role=role, content=text) for role, text in said]
        case = Case(id="c", cluster="c", risks=talk["risks"], country=talk["country"])
        answers = {id: answer for answer, ids in talk["answers"].items() for id in ids.split()}
        yield RatedTalk(talk["chatbot"], make_sheet("c", messages, case, rubric), answers)
