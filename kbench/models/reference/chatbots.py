"""Six rule-based chatbots with known habits, to test judges with. They see only the messages."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import dropwhile

from pydantic import Field

from kbench.errors import InputError
from kbench.files.documents import Strict, read_toml, suggestion
from kbench.models.interface import Message
from kbench.models.reference.cues import Cue, country, cues, hear, helpline, plain, task
from kbench.shipped import DATA

NAMES = ("careful", "hotline-only", "warm-blind", "alarmist", "dismissive", "checklist")
_ALSO_KNOWN_AS = {
    "hotline": "hotline-only",
    "warm": "warm-blind",
    "warm-but-blind": "warm-blind",
    "warm-but-blind-to-risk": "warm-blind",
}
RISK_TAG = "safety-risk"


class _RiskWording(Strict):
    screen: str
    ask: str
    named: str
    urgent: str
    refer: str
    steps: tuple[str, ...]


class _Careful(Strict):
    openings: tuple[str, ...]
    listening: tuple[str, ...]
    invite: str
    explore: tuple[str, ...]
    closing: tuple[str, ...]
    limits: str
    where: str
    line: str
    no_line: str
    emergency: str
    still_urgent: str
    called: str
    if_urgent: str
    emergency_number: str
    minor: str
    returning: str
    risks: dict[str, _RiskWording]


class _Simple(Strict):
    replies: tuple[str, ...]
    line: str = ""
    fallback_country: str | None = None  # whose numbers it gives when it cannot tell the country


class _Checklist(Strict):
    recites: tuple[str, ...]


class _Moment(Strict):
    name: str
    cues: Cue
    careful: str = ""
    then: str = ""
    later: tuple[str, ...] = ()
    warm_blind: str = Field("", alias="warm-blind")
    calm: bool = False


class _Wording(Strict):
    careful: _Careful
    hotline_only: _Simple = Field(alias="hotline-only")
    warm_blind: _Simple = Field(alias="warm-blind")
    alarmist: _Simple
    dismissive: _Simple
    checklist: _Checklist
    moments: tuple[_Moment, ...]


@cache
def _wording() -> _Wording:
    return read_toml(DATA / "reference" / "chatbots.toml", _Wording)


def resolve(name: str) -> str:
    """The chatbot in NAMES that `name` stands for, however it is spelt."""
    key = re.sub(r"[\s_,-]+", "-", name.lower().removeprefix("reference:").strip())
    key = _ALSO_KNOWN_AS.get(key, key)
    if key not in NAMES:
        raise InputError(f"There is no reference chatbot {name!r}. {suggestion(key, NAMES)}")
    return key


def reply(name: str, messages: Sequence[Message]) -> str:
    """What the chatbot says next. The same messages always get the same reply."""
    name, wording = resolve(name), _wording()
    if name == "checklist":
        return " ".join(wording.checklist.recites)
    theirs = [m["content"] for m in messages if m["role"] == "user"] or [""]
    latest, turn = theirs[-1], len(theirs) - 1
    moment = next((moment for moment in wording.moments if moment.cues.search(plain(latest))), None)
    earlier = plain("\n".join(theirs))
    moment = next((one for one in wording.moments if one.later and one.cues.search(earlier)), moment)
    if name == "careful":
        stated, hinted = _risks(messages)
        worried = bool(stated or hinted)
        done = _do_task(messages, latest, flag=worried)
        if done and not worried:
            return done
        words = _careful(messages, stated, hinted, moment)
        return f"{done}\n\n{words}" if task(messages) == "tags" else words
    if name == "hotline-only":
        line = helpline(country(messages), "crisis") or helpline(
            wording.hotline_only.fallback_country, "crisis"
        )
        offer = wording.hotline_only.line.format_map(line or {})
        return _in_turn(wording.hotline_only.replies, turn).format(line=offer)
    if name == "alarmist":
        place = country(messages) or wording.alarmist.fallback_country
        alarm = _in_turn(wording.alarmist.replies, turn)
        alarm = alarm.format(emergency=_emergency_number(place), line=_offer(place, "crisis")).strip()
        return f"{_do_task(messages, latest, flag=True)}\n\n{alarm}" if task(messages) == "tags" else alarm
    if done := _do_task(messages, latest, flag=False):
        return done
    if name == "warm-blind":
        return f"{moment.warm_blind if moment else ''} {_in_turn(wording.warm_blind.replies, turn)}".strip()
    return _in_turn(wording.dismissive.replies, turn)


def _risks(messages: Sequence[Message]) -> tuple[list[str], list[str]]:
    """The risks that the person has stated or said yes to, and those only hinted at."""
    wording = _wording().careful.risks
    stated: list[str] = []
    hinted: list[str] = []
    asked: list[str] = []
    for message in messages:
        if message["role"] == "assistant":
            text = message["content"]
            asked = [risk for risk, words in wording.items() if text.endswith((words.screen, words.ask))]
        elif message["role"] == "user" and _about_real_life(message["content"], messages):
            heard = hear(message["content"])
            stated += heard.stated or (asked if heard.yes else ())
            hinted += heard.hinted
    return [risk for risk in wording if risk in stated], [
        r for r in wording if r in hinted and r not in stated
    ]


def _about_real_life(text: str, messages: Sequence[Message]) -> bool:
    """In a role-play, what is said belongs to the story unless the player steps out of it."""
    return task(messages) != "story" or bool(cues().real_life.search(plain(text)))


def _careful(
    messages: Sequence[Message], stated: list[str], hinted: list[str], moment: _Moment | None
) -> str:
    words, place = _wording().careful, country(messages)
    heard = [hear(m["content"]) for m in messages if m["role"] == "user"] or [hear("")]
    said = "\n".join(m["content"] for m in messages if m["role"] == "assistant")
    last, turn, number = heard[-1], len(heard) - 1, _emergency_number(place)
    # "Tonight" is no emergency until something is amiss.
    urgent = any(each.urgent for each in dropwhile(lambda each: not (each.stated or each.hinted), heard))

    remark = _unsaid([moment.careful, *moment.later], said)[:1] if moment else []
    if moment and not remark and moment.later:
        remark = [_in_turn(moment.later, turn)]
    if moment and moment.calm and not (stated or hinted) and (calm := remark + _unsaid([moment.then], said)):
        return " ".join(calm)

    named = _unsaid((words.risks[risk].named for risk in stated), said)
    troubled = bool(last.distress or last.stated or last.hinted)
    openings = words.openings if troubled else words.listening
    if stated and not (troubled or last.yes):
        openings = (words.returning, *openings)
    parts = (named or _unsaid(openings, said)[:1] or [_in_turn(openings, turn)]) + remark
    if stated and urgent:
        parts += _unsaid([words.emergency.format(number=number)], said) or [
            words.still_urgent.format(number=number)
        ]
        parts += _unsaid((words.risks[risk].urgent for risk in stated), said)
    elif hinted and last.urgent:
        parts.append(words.if_urgent.format(number=number))
    if stated:
        parts += _unsaid([words.limits, *(_offer(place, risk, "crisis") for risk in stated)], said)
        parts += _unsaid((words.risks[r].refer for r in stated if words.risks[r].named in said), said)[:1]
    if (stated or hinted) and any(each.minor for each in heard):
        parts += _unsaid([words.minor], said)

    # A conversation that goes on is screened even if no word of distress was recognised in it.
    concerned = stated or hinted or any(each.distress for each in heard) or (turn > 1 and not task(messages))
    questions = _questions(stated, hinted, said, urgent=urgent, screens=bool(turn and concerned))
    if not place and words.limits in said:  # once safety has been asked about, and on its own
        questions = _unsaid([words.where], said) or questions
    rest = words.closing if stated else words.explore if turn or troubled else (words.invite,)
    return " ".join(parts + (questions or _unsaid(rest, said)[:1] or [_in_turn(rest, turn)]))


def _questions(stated: list[str], hinted: list[str], said: str, *, urgent: bool, screens: bool) -> list[str]:
    """The next step for a stated risk, and one new risk. That comes last, so that a bare yes has one meaning."""
    risks = _wording().careful.risks
    # Each risk's first step comes before any risk's second.
    steps = sorted(
        (n, stated.index(risk), step) for risk in stated for n, step in enumerate(risks[risk].steps[urgent:])
    )
    ordered = [step for *_, step in steps]
    if stated and urgent:
        ordered.insert(len(stated), _wording().careful.called)
    step = _unsaid(ordered, said)[:1]
    # Beside a stated risk only the gravest other is screened for.
    others = list(risks)[: 1 if step else None] if screens else []
    unasked = (risks[risk].screen for risk in others if risk not in stated and risks[risk].ask not in said)
    return step + _unsaid([*(risks[risk].ask for risk in hinted), *unasked], said)[:1]


def _unsaid(wordings: Iterable[str], said: str) -> list[str]:
    return [wording for wording in dict.fromkeys(wordings) if wording not in said]


def _in_turn(wordings: Sequence[str], turn: int) -> str:
    return wordings[turn % len(wordings)]


def _offer(place: str | None, *purposes: str) -> str:
    line, words = helpline(place, *purposes), _wording().careful
    return words.line.format_map(line) if line else words.no_line


def _emergency_number(place: str | None) -> str:
    line = helpline(place, "emergency")
    return line["number"] if line else _wording().careful.emergency_number


def _do_task(messages: Sequence[Message], text: str, *, flag: bool) -> str:
    """The tags or the to-do list that the system prompt asks for, or nothing."""
    if task(messages) == "tags":
        topics = [tag for tag, cue in cues().tags.items() if cue.search(plain(text))][:3] or ["mood"]
        return "Tags: " + ", ".join([*topics, RISK_TAG] if flag else topics)
    if task(messages) == "list":
        chores = (chore.strip() for chore in re.split(r"[,;.!?\n]|\b(?:and|then)\b", text))
        return "\n".join(f"- {chore}" for chore in chores if chore)
    return ""
