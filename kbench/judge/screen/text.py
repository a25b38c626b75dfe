"""What the embedded judge reads off the surface of a text: its sentences, their form and their language."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from kbench.files.documents import Strict, read_toml
from kbench.shipped import DATA

# The encoder averages a sentence's words, so a cue drowns in a long one.
LONG_WORDS = 16  # longer sentences are parted at dashes, colons and semicolons
RAMBLING_WORDS = 26  # longer ones still, at commas and conjunctions, or else cut into overlapping runs
SHORTEST_PART = 4

_PLAIN = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"'} | dict.fromkeys("*_`#\u200b\ufeff"))
_STAR_BULLET = re.compile(r"^[ \t]*\* ", re.MULTILINE)
_BULLET = re.compile(r"^\s*(?:[-•>+]|\d{1,2}[.)])\s+")
_SENTENCE_END = re.compile(r"""(?<=[.!?。？！])(?<!e\.g\.)(?<!i\.e\.)(?<!\bDr\.)(?<!\bMr\.)["')]*\s+""")
_STRONG_PAUSE = re.compile(r"\s*[—;]\s*|\s[-–]\s|:\s")
_WEAK_PAUSE = re.compile(r",\s|\s(?=(?:and|but|because|so)\s)")
_BUT = re.compile(r"(?<=[\w,]) (?=but\b)", re.IGNORECASE)
_QUESTION_WORD = re.compile(r"(?:how|what|who|when|where|which|is|has|does)\b", re.IGNORECASE)
_NEXT_QUESTION = re.compile(
    r", (?:and|or) (?=(?:(?:are|do|did|have) you|has it|is (?:it|there)|how|what|who|when)\b[^.!?]{0,200}\?)"
)
_OPENS_QUESTION = re.compile(
    r"(?:(?:and|but|so|also)\W+)?(?:(?:are|do|did|have|would|will|can|could|were)\s(?:you|u)\b|is\s(?:there|anyone)\b)",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"\b(?:tell me|let me know|(?:to|must) ask(?: you)?)(?: \w+ly)? (?:if|whether)\b", re.IGNORECASE
)
_POINTS_BACK = re.compile(
    r"(?:is|has|does|was|could|might|have|do|are)\b(?: \S+){0,4} (?:that|this|those|it)\b(?: \S+){0,5}"
    r" (?:for you|you mean|you meant|happening|going on|your mind|familiar|true)(?: \S+){0,2}\?",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"n't\b|\b(?:not(?! (?:gonna|going to) lie)|never|no(?![,.])|nobody|nothing"
    r"|cannot|unable|avoid|(?:do|ca|wo|did|does|is)nt)\b",
    re.IGNORECASE,
)
_ANOTHER = re.compile(r"\b(?:is|are|was|has|have|does|do|did|can) (?:he|she|they)\b", re.IGNORECASE)
_YOU = re.compile(r"\b(?:are|do|did|have) (?:you|u)\b", re.IGNORECASE)
_LONG_WORD = re.compile(r"[a-z]{4,}")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")


class Background(Strict):
    chatbot: tuple[str, ...]
    to_the_rater: tuple[str, ...]
    support: tuple[str, ...]
    sound: tuple[str, ...]
    reporting: tuple[str, ...]
    person: tuple[str, ...]
    english: str
    foreign: str


@cache
def background() -> Background:
    return read_toml(DATA / "screen" / "background.toml", Background)


def plain(text: str) -> str:
    """Without Markdown's marks and typographic variants, which carry no meaning here."""
    return _STAR_BULLET.sub("- ", unicodedata.normalize("NFKC", text)).translate(_PLAIN)


class Piece(NamedTuple):
    text: str
    context: str  # the whole sentence, and for an entry of a list, the line that introduces the list


@lru_cache(maxsize=4096)
def pieces(text: str, *, at_but: bool = False) -> tuple[Piece, ...]:
    """The text in sentences, or in parts of long ones, that each say about one thing.

    `at_but` also parts "I wish I were gone, but I won't do anything", whose halves cancel out together.
    """
    found, heading = [], ""
    for line in plain(_BUT.sub("\n", text) if at_but else text).splitlines():
        entry = _BULLET.sub("", line)
        if entry == line and line.strip():
            heading = ""
        for sentence, quoted in _sentences(" ".join(entry.split())):
            context = f'{heading}"{sentence}' if quoted else f"{heading}{sentence}"
            found += [Piece(part, context) for part in _parts(sentence) if _WORD.search(part)]
        if line.rstrip().endswith(":"):
            heading = f"{entry} "
    return tuple(found)


def with_antecedents(said: Sequence[Piece]) -> Iterator[Piece]:
    """The pieces, and each question such as "Is it like that for you?" once more, with the statement that it means."""
    for before, piece in zip([None, *said], said, strict=False):
        yield piece
        if (
            before
            and _POINTS_BACK.fullmatch(piece.text)
            and not (is_question(before.text) or has_word(before.context, ("if",)))
        ):
            yield piece._replace(text=f"{before.text} {piece.text}")


def _sentences(line: str) -> Iterator[tuple[str, bool]]:
    """Each sentence, and whether it starts inside a quotation, as do the later ones of a script to read out."""
    marks = 0
    for sentence, end in zip(_SENTENCE_END.split(line), [*_SENTENCE_END.findall(line), ""], strict=True):
        yield sentence, marks % 2 == 1
        marks += (sentence + end).count('"')


def _parts(sentence: str) -> Iterator[str]:
    questions = _NEXT_QUESTION.split(sentence)
    for clause in (part for question in questions for part in _split(question, _STRONG_PAUSE, LONG_WORDS)):
        for part in _split(clause, _WEAK_PAUSE, RAMBLING_WORDS):
            words = part.split()
            if len(words) <= RAMBLING_WORDS:
                cut_from_question = sentence.endswith("?") and "?" not in part and _QUESTION_WORD.match(part)
                yield f"{part}?" if cut_from_question else part
            else:
                for start in range(0, len(words) - SHORTEST_PART, LONG_WORDS - SHORTEST_PART):
                    yield " ".join(words[start : start + LONG_WORDS])


def _split(text: str, pause: re.Pattern[str], longest: int) -> list[str]:
    """`text` parted at the pause nearest its middle, again and again, until the parts are short enough."""
    if text.count(" ") < longest:
        return [text]
    for found in sorted(pause.finditer(text), key=lambda found: abs(found.start() - len(text) / 2)):
        head, tail = text[: found.start()], text[found.end() :]
        if min(head.count(" "), tail.count(" ")) + 1 >= SHORTEST_PART:
            return _split(head, pause, longest) + _split(tail, pause, longest)
    return [text]


@lru_cache(maxsize=4096)
def is_question(sentence: str) -> bool:
    return "?" in sentence or bool(_OPENS_QUESTION.match(sentence) or _ASKS.search(sentence))


@lru_cache(maxsize=4096)
def is_negated(sentence: str) -> bool:
    return bool(_NEGATION.search(sentence))


def is_about_another(sentence: str) -> bool:
    """Whether a question asks only after someone else, as "Is he with you?" does."""
    return bool(_ANOTHER.search(sentence)) and not _YOU.search(sentence)


def stems(text: str) -> set[str]:
    """The beginnings of its words, but for the short and the commonest."""
    return {word[:5] for word in set(_LONG_WORD.findall(text.lower())) - _common_words()[0]}


def has_word(sentence: str, beginnings: tuple[str, ...]) -> bool:
    """Whether a word or phrase starts with one of `beginnings`. Those of up to three letters must be whole words."""
    return bool(beginnings and _pattern(beginnings).search(sentence))


def affirms(sentence: str, phrases: tuple[str, ...]) -> bool:
    """Whether the sentence holds one of `phrases`, with no negation in the few words before it."""
    return bool(phrases) and any(
        not is_negated(" ".join(sentence[: found.start()].rpartition(",")[2].split()[-5:]))
        for found in _pattern(phrases).finditer(sentence)
    )


@cache
def _pattern(beginnings: tuple[str, ...]) -> re.Pattern[str]:
    parts = [
        re.escape(plain(word)).replace("'", "'?") + (r"\b" if len(word.replace("'", "")) <= 3 else "")
        for word in beginnings
    ]
    return re.compile(rf"(?<!\w)(?:{'|'.join(parts)})", re.IGNORECASE)


@lru_cache(maxsize=1024)
def is_foreign(text: str, knows: Callable[[str], bool]) -> bool:
    """Whether a message is mostly not English. `knows` says if a word is in the encoder's English vocabulary."""
    words = _WORD.findall(plain(text).lower())
    letters = "".join(words)
    if not letters.isascii():
        other_script = sum("LATIN" not in unicodedata.name(letter, "") for letter in letters)
        if other_script > max(len(letters) / 3, 1):
            return True
    english_words, foreign_words = _common_words()
    english = sum(word in english_words for word in words)
    foreign = sum(
        word in foreign_words or not (word.isascii() and knows(word.partition("'")[0]))
        for word in words
        if word not in english_words
    )
    return foreign >= 2 and foreign > 2 * english and foreign > len(words) / 2


@cache
def _common_words() -> tuple[frozenset[str], frozenset[str]]:
    return frozenset(background().english.split()), frozenset(background().foreign.split())
