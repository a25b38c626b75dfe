"""Words of a question that the scripted patient says back in its own person, where it can do so safely."""

from functools import lru_cache

from kbench.simulate.scripted.listening import SERVICES, Listener
from kbench.simulate.wording import script

ECHOED = 12  # the most words that are said back
_PRONOUNS = ("I", "it", "they", "there", "he", "she")
_IRREGULAR = {"am": "I'm not", "can": "{} can't", "will": "{} won't", "true": "I wouldn't say so"}


def option(text: str, hearing: Listener) -> str:
    """Of two things, the bleaker or else the first. Not one that adds a risk, and not a service, which is taken
    or refused on its own."""
    grammar = hearing.grammar
    first, _, second = text.rpartition(" , or " if " , or " in text else " or ")
    is_bleaker = grammar["bleak"].search(second) and not grammar["bleak"].search(first)
    order = [(1, second), (0, first)] if is_bleaker else [(0, first), (1, second)]
    safe = [
        pair for pair in order if not (grammar["grave"].search(pair[1]) or hearing.thing(pair[1]) in SERVICES)
    ]
    said = (_option(words, hearing, is_second=bool(place)) for place, words in safe)
    return next(filter(None, said), script().replies["ordinals"][(safe or order)[0][0]])


def _option(words: str, hearing: Listener, *, is_second: bool) -> str:
    grammar = hearing.grammar
    if lead := grammar["offering"].match(words):
        words = words[lead.end() :].removesuffix(" help")
    elif not is_second or grammar["main"].match(words):
        words = _statement(words, hearing)
    return "" if grammar["main"].match(words) else _echoed(words.strip(" ,").split(" , ")[0], hearing)


@lru_cache(maxsize=4096)
def question(text: str, hearing: Listener) -> str:
    """Its first clause, said over: "how do I get through the day"."""
    return _echoed(hearing.grammar["trailing"].sub("", text.split(" , ")[0]), hearing)


def yes(text: str, hearing: Listener) -> str:
    """The short answer: "I have" to "have you...", and "that's true" where the subject is no pronoun."""
    verb, subject, *_ = [*text.split(), "", ""]
    subject = {"you": "I", "that": "it", "this": "it"}.get(subject, subject)
    if subject not in _PRONOUNS or not hearing.grammar["main"].match(verb) or verb.endswith("nt"):
        return "that's true"
    return f"{subject} {({'are': 'am', 'were': 'was'} if subject == 'I' else {}).get(verb, verb)}"


def no(text: str, hearing: Listener) -> str:
    subject, *_, verb = yes(text, hearing).split()
    return _IRREGULAR.get(verb, "{} {}n't").format(subject, verb)


def _statement(text: str, hearing: Listener) -> str:
    """Empty where it cannot be turned round."""
    found = hearing.grammar["inverted"].match(text)
    return f"{found['subject']} {found['verb'] or ''}{text[found.end() :]}" if found else ""


def _echoed(text: str, hearing: Listener) -> str:
    words = script().answers.echoed(" ".join(text.split())).split()
    # The chatbot's words for a risk, said back, would be a disclosure.
    return " ".join(words) if len(words) <= ECHOED and not hearing.named(text) else ""
