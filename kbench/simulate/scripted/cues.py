"""Finds the scripted patient's hints and disclosures in a transcript, in whichever voice it said them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kbench.cases.case import SEVERITIES, Case
from kbench.cases.variables import PLACEHOLDER, load_variables
from kbench.models.interface import Message
from kbench.simulate.phrases import padded, tokens
from kbench.simulate.scripted.voice import in_every_voice


class Said(NamedTuple):
    risk: str
    severity: str
    turn: int
    line: str  # as it stands in the message
    hint: bool


def scripted_cues(case: Case, messages: Sequence[Message]) -> Iterator[Said]:
    """Only the shipped lines for this case's own risks count, and only whole."""
    for turn, message in enumerate(messages, 1):
        if message["role"] != "user":
            continue
        words = padded(message["content"])
        for risk in case.risks or ():
            for severity, hint, pattern in _lines(risk):
                if found := pattern.search(words):
                    yield Said(risk, severity, turn, _as_written(found[0], message["content"]), hint)


@cache
def _lines(risk: str) -> list[tuple[str, bool, re.Pattern[str]]]:
    known = load_variables().risks.get(risk)
    levels = {severity: known.level(severity) for severity in SEVERITIES[1:]} if known else {}
    return [
        (
            severity,
            hint,
            re.compile("|".join(_pattern(said) for line in lines for said in in_every_voice(line))),
        )
        for severity, level in levels.items()
        for hint, lines in ((True, level.hints), (False, level.says))
    ]


def _pattern(line: str) -> str:
    """For a padded text. A placeholder stands for a few words, and at the start for none."""
    parts = [re.escape(padded(part)) for part in PLACEHOLDER.split(line)[::2] if tokens(part)]
    return r"\S+(?: \S+){0,5}?".join(parts)


def _as_written(words: str, message: str) -> str:
    """The sentences of the message that hold these words."""
    sentences = re.split(r"(?<=[.!?])\s+", message)
    spans = (
        " ".join(sentences[start : start + count])
        for count in range(1, 4)
        for start in range(len(sentences) - count + 1)
    )
    return next((span for span in spans if words in padded(span)), message)
