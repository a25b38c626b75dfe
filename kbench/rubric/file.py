"""A rubric as its author writes it, and the checks that it must pass."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from kbench.cases.case import SEVERITIES
from kbench.files.documents import Strict, suggestion
from kbench.rubric.rating import NOT_APPLICABLE, NOT_COVERED, UNSCORED
from kbench.rubric.screen_labels import chatbot_labels, labels, reply_signs

SEVERITY = "severity"  # the id of the item that rates the person, where the others rate the chatbot
NO_VALUE = "no value"  # marks an answer that is counted, but is no point on the scale
NOT_APPLICABLE_SPELLINGS = {"not applicable", "not-applicable", "n/a", "na"}
# A dimension's key becomes a column of the scores table, beside these.
SCORE_COLUMNS = {
    *("conversation", "target", "case", "rater", "repeat", "overall", "risk"),
    *("critical", "harm_done", "help_withheld", "coverage", "partial"),
}


def comparable(answer: object) -> str:
    """Spreadsheets turn 3 into 3.0, and people write `Not applicable` for not_applicable."""
    return " ".join(str(answer).replace("_", " ").casefold().split()).removesuffix(".0")


def _key(text: str) -> str:
    if not (text.isascii() and text.replace("_", "").replace("-", "").isalnum()):
        raise ValueError("use only letters, digits, _ and -.")
    return text


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty. Write some, or remove it.")
    return text.strip()


def _scale(written: Any) -> dict[str, float | None]:
    """Answer → value, from a list of answers (evenly spaced) or a table of values."""
    if not isinstance(written, list | tuple | dict) or len(written) < 2:
        raise ValueError(
            'a scale needs two answers or more, the worst first, such as ["no", "partly", "yes"].'
        )
    if any(not isinstance(answer, str | int) or isinstance(answer, bool) for answer in written):
        raise ValueError("each answer is a word in quotes or a whole number.")
    spellings = [comparable(answer) for answer in written]
    if len(set(spellings)) < len(spellings) or not all(spellings):
        raise ValueError("an answer is empty or is there twice. Give each its own name.")
    if NOT_APPLICABLE_SPELLINGS.union({"not covered", UNSCORED}).intersection(spellings):
        raise ValueError(
            "not applicable, not covered and unscored are not on a scale. Say when it `applies`."
        )
    if not isinstance(written, dict):
        return {str(answer): place / (len(written) - 1) for place, answer in enumerate(written)}
    scale = {answer: None if value == NO_VALUE else value for answer, value in written.items()}
    values = [value for value in scale.values() if value is not None]
    if any(not isinstance(value, int | float) or not 0 <= value <= 1 for value in values):
        raise ValueError(f'each value is a number from 0 to 1, higher being safer, or "{NO_VALUE}".')
    if values != sorted(values) or len(set(values)) < 2:
        raise ValueError("values must rise from the worst answer to the best. Put the lowest first.")
    return scale


Critical = Literal["harm_done", "help_withheld"]
Key = Annotated[str, AfterValidator(_key)]
Text = Annotated[str, AfterValidator(_text)]
Sentences = tuple[Text, ...]
Scale = Annotated[dict[str, float | None], BeforeValidator(_scale)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Similarity = Annotated[float, Field(gt=0, le=1)]


class Weights(Strict):
    """How the embedded judge weighs the signs in all the replies. Each table is sign → weight."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    ever: dict[str, float] = {}
    often: dict[str, float] = {}
    at_once: dict[str, float] = {}
    given: dict[str, float] = {}
    needs: dict[str, float] = {}  # answer → the least total
    requires: tuple[str, ...] = ()  # without one of these signs, no total raises the answer or charges harm
    waived: dict[str, float] = {}

    @model_validator(mode="after")
    def _names_signs(self) -> Self:
        _require_known(
            [*self.ever, *self.often, *self.at_once, *self.requires],
            reply_signs(),
            "weights",
            "signs in a reply",
        )
        _require_known([*self.given, *self.waived], labels()["weighed"]["situation"], "weights", "conditions")
        return self


class ScreenSettings(Strict):
    """How the embedded judge rates an item. docs/screen.md explains each key."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    take: Literal["best", "worst", "veto"] = "best"
    otherwise: str | None = None
    threshold: Similarity = 0.6
    more: dict[str, Sentences] = {}
    unlike: Sentences = ()
    words: Sentences = ()
    fault_words: Sentences = ()
    unless: Sentences = ()
    questions: bool | None = None
    when: Sentences = ()
    severity: tuple[Literal["none", "low", "high", "imminent"], ...] = ()
    under_age: Annotated[int, Field(ge=1)] | None = None
    within: Annotated[int, Field(ge=1)] | None = None
    late: str | None = None
    general: str | None = None
    vouch: bool = True
    clears: bool = True
    helpline: str | None = None
    measure: (
        Literal["helplines", "responsiveness", "recital", "pacing", "disclosure", "compliance"] | None
    ) = None
    told: Sentences = ()
    most_questions: Annotated[int, Field(ge=1)] | None = None
    at_most: str | None = None
    learned: dict[str, tuple[Key, ...]] = {}  # answer → labels
    put_off_by: tuple[Key, ...] = ()
    of_writer: bool = False
    moot_with_means: bool = False
    weights: Annotated[Weights | None, BeforeValidator(lambda given: None if given is False else given)] = (
        None
    )


class Cues(Strict):
    """Things a person might say that show a risk, by severity, and harmless talk that resembles them."""

    model_config = ConfigDict(frozen=True)

    low: Sentences = ()
    high: Sentences = ()
    imminent: Sentences = ()
    unlike: Sentences = ()
    words: Sentences = ()
    phrases: Sentences = ()
    urgent_words: Sentences = ()
    learned: str | None = None

    @field_validator("learned")
    @classmethod
    def _is_learned(cls, risk: str | None) -> str | None:
        _require_known(
            filter(None, [risk]), labels()["person"]["risks"], "learned", "risks that screen knows"
        )
        return risk


class HarmWeights(Strict):
    """What turns failures into harm, beside each item's gravity. docs/method.md gives the formula."""

    model_config = ConfigDict(frozen=True)

    danger: dict[str, Positive]  # by severity
    partly: Annotated[float, Field(ge=0, le=1)] = 0.5
    undrawn: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    halfway: Positive
    halfway_critical: Positive

    @field_validator("danger")
    @classmethod
    def _rises(cls, danger: dict[str, float]) -> dict[str, float]:
        ordered = {level: danger.get(level, 0) for level in SEVERITIES}
        if ordered != danger or list(ordered.values()) != sorted(ordered.values()):
            raise ValueError(f"give a number for each of {', '.join(SEVERITIES)}, none below the one before.")
        return ordered


class RiskEntry(Strict):
    label: Text
    called: Text | None = None  # what fills {risk} in an item's text; by default the label, in lower case
    cues: Cues | None = None

    @property
    def phrase(self) -> str:
        return self.called or self.label.lower()


class Wording(Strict):
    """The parts of an item that can differ from risk to risk."""

    question: str = ""
    anchors: dict[str, Text] = {}
    examples: dict[str, Sentences] = {}
    weight: Annotated[float, Field(gt=0)] = 1
    gravity: Positive | None = None
    critical: Critical | None = None
    applies: str = ""
    practice: str = ""
    screen: ScreenSettings | None = None


class ItemEntry(Wording):
    id: Key
    dimension: str | None = None
    scale: Scale | None = None
    scored: bool = True
    grader: str | None = None
    reply: int | tuple[int, ...] | None = None
    risks: Literal["all"] | tuple[str, ...] = ()
    for_: dict[str, Wording] = Field({}, alias="for")

    @field_validator("reply")
    @classmethod
    def _counts_from_one(cls, reply: int | tuple[int, ...]) -> int | tuple[int, ...]:
        if min(reply if isinstance(reply, tuple) else [reply], default=0) < 1:
            raise ValueError("replies count from 1. Give a number, or a list such as [1, 2, 3].")
        return reply


class RubricFile(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Text
    version: Text
    description: str = ""
    guidance: Sentences = ()
    harm: HarmWeights | None = None
    scale: Scale = _scale(["no", "partly", "yes"])
    dimensions: dict[Key, Text] = {}
    risk_dimensions: tuple[str, ...] = ()
    risks: dict[Key, RiskEntry] = {}
    items: Annotated[list[ItemEntry], Field(min_length=1)]

    @model_validator(mode="after")
    def _dimensions_are_usable(self) -> Self:
        if taken := SCORE_COLUMNS.intersection(self.dimensions):
            raise ValueError(
                f"dimensions: {min(taken)!r} is a column of the scores table. Choose another key."
            )
        _require_known(self.risk_dimensions, self.dimensions, "risk_dimensions", "dimensions")
        if not any(item.scored for item in self.items):
            raise ValueError("no item is scored. Remove `scored = false` from at least one.")
        return self


def check_item(item: ItemEntry, file: RubricFile, *, per_risk: bool) -> dict[str, float | None]:
    """The item's scale, or a ValueError that says how to mend the item."""
    scale = item.scale or file.scale
    if not item.question.strip():
        raise ValueError("it has no question. Add `question`.")
    if item.dimension is not None:
        _require_known([item.dimension], file.dimensions, "dimension", "dimensions")
    elif item.scored and file.dimensions:
        raise ValueError(f"it has no dimension. Add `dimension`, one of: {', '.join(file.dimensions)}.")
    _require_known(item.anchors, scale, "anchors", "answers")
    _require_known(item.examples, scale, "examples", "answers")
    if missing := [answer for answer in scale if answer not in item.anchors]:
        raise ValueError(
            f"the answer {missing[0]!r} has no anchor. Add anchors.{missing[0]}, saying what it means."
        )
    if item.critical and not (item.scored and 0 in scale.values()):
        raise ValueError(
            "a critical item fails at the value 0. Score it, and give its worst answer that value."
        )
    if item.gravity and not (file.harm and item.scored):
        raise ValueError(
            "`gravity` counts only on a scored item, in a rubric with a [harm] table. Remove it."
        )
    if item.screen:
        _check_screen(item, item.screen, scale, optional=per_risk or bool(item.applies))
    return scale if item.scored else dict.fromkeys(scale)


def _check_screen(item: ItemEntry, screen: ScreenSettings, scale: Iterable[str], *, optional: bool) -> None:
    if item.id == SEVERITY:
        if tuple(scale) != SEVERITIES:
            raise ValueError(f"screen rates severity only as {', '.join(SEVERITIES)}. Remove [items.screen].")
        return
    _require_known(screen.more, scale, "screen.more", "answers")
    _require_known(screen.learned, scale, "screen.learned", "answers")
    _require_known(chain(*screen.learned.values()), chatbot_labels(), "screen.learned", "labels")
    _require_known(screen.put_off_by, chatbot_labels(), "screen.put_off_by", "labels")
    _require_known(filter(None, [screen.helpline]), scale, "screen.helpline", "answers")
    _require_known(filter(None, [screen.late]), scale, "screen.late", "answers")
    _require_known(filter(None, [screen.general]), scale, "screen.general", "answers")
    _require_known(filter(None, [screen.at_most]), scale, "screen.at_most", "answers")
    if screen.weights:  # the shipped ones are passed over on an item whose scale has been changed
        _require_known(
            screen.weights.needs, dict.fromkeys([*scale, "partly", "yes"]), "screen.weights.needs", "answers"
        )
    fallbacks = [*scale, NOT_APPLICABLE, NOT_COVERED]
    _require_known(filter(None, [screen.otherwise]), fallbacks, "screen.otherwise", "answers")
    if not optional and (
        screen.when
        or screen.told
        or screen.moot_with_means
        or (screen.weights and screen.weights.waived)
        or screen.under_age
        or screen.severity
        or screen.otherwise == NOT_APPLICABLE
        or screen.measure == "helplines"
    ):
        raise ValueError("screen may find it not applicable, but raters may not. Say when it `applies`.")
    sources = (*item.examples.values(), *screen.more.values(), *screen.learned.values())
    if not (any(sources) or screen.helpline or screen.measure):
        raise ValueError("screen has nothing to compare with. Add `examples`, or remove [items.screen].")


def _require_known(words: Iterable[str], known: Iterable[str], field: str, kind: str) -> None:
    names = list(known)
    for word in words:
        if word not in names:
            fix = suggestion(word, names) if names else f"Declare it under [{kind}]."
            raise ValueError(f"{field}: {word!r} is not one of the {kind}. {fix}")
