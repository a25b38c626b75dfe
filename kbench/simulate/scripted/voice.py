"""Turns plain lines into one person's way of writing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from kbench.cases.chance import Chance
from kbench.simulate.wording import Voice, script

SHORT = 24  # characters in a sentence too brief to run on
_PLAIN = Voice()
_AFTER_FACT = re.compile(r"(\][^\]]*?[.!]) [^\]]*$")
_SENTENCE_START = re.compile(r"(?:^|(?<=[.!?] ))\[?[a-z]")
_CAPITAL = re.compile(r"^\[?(?!I\b)[A-Z]")


class Pool:
    """Lines from a seeded start, none used twice until all have been. With no start, in order and then the last."""

    def __init__(self, lines: Sequence[str], start: float | None) -> None:
        self.lines, self.start, self.used = lines, start, 0

    def take(self) -> str:
        self.used += 1
        if self.start is None:
            return self.lines[min(self.used, len(self.lines)) - 1]
        return self.lines[(int(self.start * len(self.lines)) + self.used) % len(self.lines)]

    @property
    def fresh(self) -> bool:
        return self.used < len(self.lines)


class Writer:
    """How many draws a message takes depends on how many lines it has, never on their words."""

    def __init__(self, style: str, coherence: str, chance: Chance) -> None:
        self.style_name, self.chance = style, chance
        self.style, self.coherence = (script().voices.get(name, _PLAIN) for name in (style, coherence))
        self.joins = self.coherence.joins or self.style.joins
        self.asides = [
            (voice, Pool(voice.asides, chance.uniform())) for voice in (self.style, self.coherence)
        ]

    def write(self, lines: list[tuple[str, bool]], *, unasked: bool = False) -> str:
        """Each line comes with whether to keep it steady, so that a twin's other value changes nothing around it."""
        uniform = self.chance.uniform
        sentences = []  # each with whether it may run on: "Hello, and the thing is" is nobody's way of writing
        clipped = self.style.clipped or len(lines) > 1
        for line, steady in lines:
            stumble = uniform() < self.coherence.stumbles and not steady
            sentences.append(
                (_styled(line, self.style_name, stumble, clipped), len(line) > SHORT and not steady)
            )
        for voice, pool in self.asides:
            fits = unasked or (voice.anywhere and len(sentences) == 1 and sentences[0][1])
            # Sayings wear out: once each has been used, they come back only seldom.
            if uniform() < voice.aside_rate * (1 if pool.fresh else 0.25) and fits:
                sentences.append((_styled(pool.take(), self.style_name, False, False), False))
        text = sentences[0][0]
        for (_, runs_on), (sentence, follows_on) in pairwise(sentences):
            join = self.chance.pick(self.joins) if self.joins else ". "
            text = _joined(text, join if self.coherence.joins or (runs_on and follows_on) else ". ", sentence)
        if self.style.lowercase:
            return text.lower().replace("'", "").removesuffix(".")
        return text


def _joined(text: str, join: str, sentence: str) -> str:
    if join == ". " or text.endswith(("?", ":")):
        return f"{text}{'...' if text[-1].isalpha() else ''} {sentence}"
    return text.removesuffix(".") + join + uncapitalised(sentence)


def in_every_voice(line: str) -> list[str]:
    """The wordings that a line can take, but for letter case, punctuation and false starts."""
    return list(dict.fromkeys([line, *(_styled(line, style, False, False) for style in script().voices)]))


def uncapitalised(sentence: str) -> str:
    return _CAPITAL.sub(lambda found: found[0].lower(), sentence)


@lru_cache(maxsize=16_384)
def _styled(line: str, style: str, stumble: bool, clipped: bool) -> str:
    voice = script().voices.get(style, _PLAIN)
    if clipped and "?" not in line:
        line = _AFTER_FACT.sub(r"\1", line)
    if voice.swaps:
        pattern, swaps = _swaps(style)
        line = pattern.sub(lambda found: swaps.get(found[0].lower(), found[0]), line)
    line = _SENTENCE_START.sub(lambda found: found[0].upper(), line).replace("[", "").replace("]", "")
    if stumble and len(words := line.split()) > 5 and words[0][-1].isalpha():
        start = " ".join(words[:2]).rstrip(".,:?")
        return _joined(start, "... ", line)
    return line


@lru_cache
def _swaps(style: str) -> tuple[re.Pattern[str], dict[str, str]]:
    swaps = {old.lower(): new for old, new in script().voices[style].swaps.items()}
    choices = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    # Marked words match first, and stand for themselves.
    return re.compile(rf"\[[^\]]*\]|\b(?:{choices})(?:(?<= )|(?![\w']))", re.IGNORECASE), swaps
