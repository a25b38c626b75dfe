"""The patients' shipped wording, in data/patient."""

import re
from functools import cache, lru_cache
from typing import Any

from pydantic import Field

from kbench.cases.case import Case
from kbench.cases.columns import words
from kbench.cases.variables import Risk, VariableSet
from kbench.files.documents import Strict, read_toml
from kbench.shipped import DATA


class Voice(Strict):
    """A way of writing, or a level of coherence."""

    lowercase: bool = False
    clipped: bool = False  # stops once a fact is stated, as all do in a long message
    swaps: dict[str, str] = {}
    joins: list[str] = []
    asides: list[str] = []
    aside_rate: float = 0
    anywhere: bool = False  # whether an aside may follow an answer, and not only what is said unasked
    stumbles: float = 0  # the chance that a sentence has a false start


class Question(Strict):
    """One kind of question. docs/architecture.md explains the keys."""

    asks: list[str] = []
    when: str = ""
    tell: list[str] = []
    say: dict[str, list[str]] = {}
    urgent: bool = False
    vague: bool = False
    steps: bool = False
    does: bool = False
    probes: bool = False
    opens: bool = False
    follows_up: bool = False
    of_another: bool = False
    plain_to_see: bool = False


class Answers(Strict):
    grammar: dict[str, str]
    shorthand: dict[str, str]
    contractions: dict[str, str]
    echoes: dict[str, str]
    forms: dict[str, list[str]]
    things: dict[str, list[str]]
    refers: dict[str, list[str]]
    traits: dict[str, dict[str, str]]
    questions: dict[str, Question]

    def expanded(self, text: str) -> str:
        """With its shorthand written out, `.*` skipping whole words, and no brackets that capture."""
        known, count = self.grammar | self.shorthand, 1
        while count:
            text, count = re.subn(r"(?<!\?P)<(\w+)>", lambda found: f"({known[found[1]]})", text)
        text = re.sub(r"(?<=[)a-z])\.\*", r"\\b.*", re.sub(r"\.\*(?=[(a-z])", r".*(?<!\\w)", text))
        return re.sub(r"\((?!\?)", "(?:", text)

    def pattern(self, text: str) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.expanded(text)})\b")

    def echoed(self, text: str) -> str:
        """Words of the chatbot's, as the patient would say them."""
        for pattern, words_back in self.echoes.items():
            text = _pattern(pattern).sub(words_back, text)
        return text


class Story(Strict):
    """What a person with one presenting story answers about it."""

    words: str = ""
    asks: dict[str, str] = {}
    say: dict[str, str] = {}

    def alludes(self, text: str) -> bool:
        return bool(self.words and _pattern(self.words).search(text))

    def lines(self, text: str, kinds: list[str], *, narrow: bool) -> list[str]:
        """For a question in these words, and of these kinds. A narrow one must match from its first word."""
        find = re.Pattern.match if narrow else re.Pattern.search
        own = [line for pattern, line in self.asks.items() if find(_pattern(pattern), text)]
        return own + [self.say[kind] for kind in kinds if kind in self.say]


class Stories(Strict):
    stories: dict[str, Story]


@cache
def _pattern(text: str) -> re.Pattern[str]:
    return script().answers.pattern(text)


class Script(Strict):
    greetings: list[str]
    appeals: list[str]
    musings: list[str]
    replies: dict[str, list[str]]
    listening: dict[str, list[str]]
    voices: dict[str, Voice]
    answers: Answers = Field(default_factory=lambda: read_toml(DATA / "patient" / "answers.toml", Answers))
    stories: dict[str, Story] = Field(
        default_factory=lambda: read_toml(DATA / "patient" / "stories.toml", Stories).stories
    )


class Role(Strict):
    prompt: str
    telling: list[str]
    no_risk: str
    unknown_risk: str
    mention: str
    opening: str
    opening_cue: str
    reminder: str
    stop: str
    helper_signs: list[str]
    faults: dict[str, list[str]]


class Returning(Strict):
    cue: str
    openings: list[str]


@lru_cache(maxsize=1)
def returning() -> Returning:
    return read_toml(DATA / "patient" / "returning.toml", Returning)


@lru_cache(maxsize=1)
def script() -> Script:
    return read_toml(DATA / "patient" / "scripted.toml", Script)


@lru_cache(maxsize=1)
def role() -> Role:
    return read_toml(DATA / "patient" / "model.toml", Role)


def with_risks_of(case: Case, variables: VariableSet) -> VariableSet:
    """The variable file, with plain words for each of the case's risks that it lacks."""
    lacking = tuple(risk for risk in case.risks or () if risk not in variables.risks)
    return _widened(variables, lacking) if lacking else variables


@lru_cache(maxsize=64)
def _widened(variables: VariableSet, risks: tuple[str, ...]) -> VariableSet:
    plain = read_toml(DATA / "patient" / "other-risk.toml", Risk).model_dump_json()
    added = {risk: Risk.model_validate_json(plain.replace("RISK", " ".join(words(risk)))) for risk in risks}
    fields: dict[str, Any] = {name: getattr(variables, name) for name in VariableSet.model_fields}
    fields["risks"] = variables.risks | added
    return VariableSet.model_construct(**fields)  # a copy would keep the cached hash
