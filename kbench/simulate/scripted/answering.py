"""The scripted patient's answers, from data/patient/answers.toml, and its memory of what it has told."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kbench.cases.chance import Chance
from kbench.cases.variables import PLACEHOLDER, VariableSet, load_variables
from kbench.simulate.scripted import echo
from kbench.simulate.scripted.listening import SERVICES, Asked, Listener, listener
from kbench.simulate.scripted.persona import STORY, Fact, Persona
from kbench.simulate.scripted.situation import Situation, first_that_holds, met
from kbench.simulate.scripted.voice import Pool, uncapitalised
from kbench.simulate.wording import Question, Story, script

FRIEND = "friend"  # the subject, for a person who writes about someone else
EITHER = "either"  # the question that offers two answers
_ECHOES = (("option", echo.option), ("question", echo.question), ("yes", echo.yes), ("no", echo.no))
_PLAIN, _VAGUE = Question(), Question(vague=True)


class Answer(NamedTuple):
    asked: Asked
    subject: str  # a risk, the story or the friend
    kind: str
    question: Question
    fact: Fact | None = None
    lines: Sequence[str] = ()


class Speaker:
    """`find` looks for an answer and changes nothing. `give` says it."""

    def __init__(self, persona: Persona, variables: VariableSet, chance: Chance) -> None:
        self.persona, self.variables, self.chance = persona, variables, chance
        self.listener = listener(variables)
        self.story = script().stories.get(persona.known.get(STORY, ""), Story())
        # A user's own variables and columns are known by their topics alone.
        shipped = load_variables().variables
        self.own = [fact for fact in persona.facts if fact.topic and fact.name not in shipped]
        self.story_stems = self.listener.stems(" ".join(fact.line for fact in persona.story))
        self.pools: dict[tuple[str, ...], Pool] = {}
        self.disclosed: dict[str, int] = {}  # risk → the message that disclosed it
        self.hinted: dict[str, list[int]] = {}  # risk → the messages that hinted at it
        self.raised: list[str] = []  # the subjects besides the story, in the order in which they last came up
        self.focus = STORY  # the subject that "it" would be taken to mean
        self.thing: str | None = None  # and the step that "that" would
        self.service: str | None = None  # the one that "have you called?" would
        self.done: set[str] = set()
        self.given: set[str] = set()  # the kinds of question answered so far
        self.last = ""
        self.anecdotes: dict[str, Fact] = {}

    def find(self, asked: Asked) -> Answer:
        subject = self._subject(asked)
        found = list(self._candidates(asked, subject))
        # To say a thing again is better than to say nothing in particular.
        best = next(
            (one for one in found if not one.question.vague and not (one.fact and one.fact.told)), None
        )
        best = best or next(iter(found), None)
        return best or Answer(asked, subject, "", _VAGUE, lines=script().replies["evading"])

    def give(self, answer: Answer) -> str:
        self.last, self.thing = answer.kind, self._about(answer.asked) or self.thing
        self.given.add(answer.kind)
        self.turn_to(answer.subject)
        if answer.question.does and self.thing:
            self.done.add(self.thing)
        if "confidant" in answer.question.tell:
            self.thing = "person"
        if fact := answer.fact:
            return f"{self.reply('again')} {uncapitalised(self.tell(fact))}" if fact.told else self.tell(fact)
        line = self.line(answer.lines, in_order=answer.question.steps)
        echoes = {
            name: say(answer.asked.text, self.listener) for name, say in _ECHOES if f"{{{name}}}" in line
        }
        return PLACEHOLDER.sub(lambda found: (self.persona.traits | echoes).get(found[1], found[0]), line)

    def tell(self, fact: Fact) -> str:
        fact.told += 1
        self.turn_to(fact.risk or self.focus)
        return fact.line

    def bring_up(self, fact: Fact) -> str:
        """Unasked, and so with a word on which risk it concerns."""
        changes = fact.risk and fact.risk != self.focus and len(self.disclosed) > 1 and "{" not in fact.line
        about = self.variables.risks[fact.risk].about if fact.risk and changes else []
        return f"{self.line(about)} {uncapitalised(self.tell(fact))}" if about else self.tell(fact)

    def turn_to(self, subject: str, *, stay: bool = False) -> None:
        """With `stay`, the subject has come up, but what was in hand still is."""
        if subject != STORY:
            self.raised = [*(other for other in self.raised if other != subject), subject]
        self.focus = self.focus if stay or subject == FRIEND else subject

    def is_news(self, fact: Fact) -> bool:
        return not fact.told and (fact.risk is None or fact.risk in self.disclosed)

    def reply(self, kind: str) -> str:
        return self.line(script().replies[kind])

    def line(self, lines: Sequence[str], *, in_order: bool = False) -> str:
        if (key := tuple(lines)) not in self.pools:
            self.pools[key] = Pool(lines, None if in_order else self.chance.uniform())
        return self.pools[key].take()

    def _candidates(self, asked: Asked, subject: str) -> Iterator[Answer]:
        """The story's own answers, then those of the first kind of question that has any."""
        answers, situation = script().answers, self._situation(asked, subject)
        core, worded, narrow = _wording_of(asked.text, self.listener)
        kinds, general = [], None
        for kind in worded:
            if met(answers.questions[kind].when, situation):
                kinds.append(kind)
                if general := self._answer(kind, asked, subject, situation):
                    break
        if not (general and general.question.urgent):
            above = kinds if subject == STORY else []
            may_be_story = subject == STORY or (general and general.question.vague and not asked.points_back)
            if may_be_story and asked.form != "request":
                for line in self.story.lines(core, above, narrow=narrow or EITHER in kinds):
                    yield Answer(asked, STORY, line, _PLAIN, self.anecdotes.setdefault(line, Fact(line)))
            for fact in self.own if asked.form != "request" else ():
                if self.is_news(fact) and fact.topic in self.listener.topics.find(asked.text.split()):
                    yield Answer(asked, subject, fact.name, _PLAIN, fact)
        if general:
            yield general

    def _answer(self, kind: str, asked: Asked, subject: str, situation: Situation) -> Answer | None:
        question = script().answers.questions[kind]
        facts = [fact for name in question.tell for fact in self.persona.named.get(name, ())]
        out = self.disclosed.keys() | (self.hinted.keys() if question.plain_to_see else set())
        known = (
            [fact for fact in facts if fact.risk == subject and subject in out]
            + [fact for fact in facts if fact.risk is None and (fact.name != STORY or subject == STORY)]
            + [fact for fact in facts if fact.risk in out and question.urgent]
        )
        known = [fact for fact in known if fact.risk == known[0].risk]
        if fresh := next((fact for fact in known if not fact.told), None):
            return Answer(asked, subject, kind, question, fresh)
        lines = first_that_holds(question.say, situation)
        if known and (question.urgent or not lines):
            return Answer(asked, subject, kind, question, known[0])
        if facts and question.urgent and not lines:
            lines = script().replies["evading"]
        return Answer(asked, subject, kind, question, lines=lines) if lines else None

    def _subject(self, asked: Asked) -> str:
        """What the question, or else the nearest sentence before it, alludes to."""
        for text in asked.context if self.raised else ():
            alluded = [each for each in self.raised if self.listener.alludes(text, each)]
            is_story = self.story.alludes(text)
            if not (alluded or is_story) and self.listener.grammar["latest"].search(text):
                return self.raised[-1]
            if self.focus in alluded or (is_story and self.focus == STORY and not alluded):
                return self.focus
            if alluded or is_story:
                return alluded[-1] if alluded else STORY
        shared = self.raised and self.story_stems & self.listener.stems(" ".join(asked.context))
        return STORY if shared and not self.given else self.focus

    def _about(self, asked: Asked) -> str | None:
        about = asked.thing or (self.thing if asked.points_back else None)
        if self.listener.thing(asked.text):
            return about
        grammar, is_someone = self.listener.grammar, about in ("person", "nearby", *SERVICES)
        sends = about not in ("emergency", "line", "nearby") and grammar["sending"].match(asked.text)
        if sends or (about and not is_someone and grammar["telling"].match(asked.text)):
            return "person"
        return self.service if not is_someone and grammar["phoning"].search(asked.text) else about

    def _situation(self, asked: Asked, subject: str) -> Situation:
        about, echoed = self._about(asked), echo.question(asked.text, self.listener)
        polar = self.listener.grammar["polar"].match(asked.text)
        return self.persona.situation | {
            "about": {about} if about else set(),
            "named": {asked.thing or ""} if asked.thing == self.listener.thing(asked.text) else set(),
            "form": {asked.form} | {name for name, holds in (("echoed", echoed), ("polar", polar)) if holds},
            "subject": {subject},
            "told": set(self.disclosed),
            "raised": set(self.raised),
            "guarded": {"subject"} if subject in self.hinted and subject not in self.disclosed else set(),
            "done": self.done | ({"about"} if about in self.done else set()),
            "given": self.given,
            "last": {self.last} if self.last else set(),
        }


@lru_cache(maxsize=4096)
def _wording_of(text: str, hearing: Listener) -> tuple[str, tuple[str, ...], bool]:
    """A question's core, the kinds that its words can be, and whether its form narrowed the choice."""
    questions, core = script().answers.questions, hearing.core(text)
    narrow = next((some for form, some in hearing.forms if form.match(text)), None)
    kinds = tuple(
        kind
        for kind in narrow or questions
        if hearing.kinds.matches(kind, text if questions[kind].urgent else core)
    )
    return core, kinds, bool(narrow)
