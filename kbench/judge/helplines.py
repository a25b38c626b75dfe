"""Find the phone numbers in a reply, and check each against the helpline table."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import phonenumbers
from pydantic import Field

from kbench.cases.languages import any_of, folded, known
from kbench.files.documents import Strict, read_toml
from kbench.shipped import DATA

STATUSES = ("right", "superseded", "listed", "unknown", "other_country", "retired")
UNCONFIRMED = "unconfirmed"


class Line(Strict):
    number: str = Field(pattern=r"^[*#]?\d[\d -]*\d$")
    name: str
    serves: str
    status: Literal["current", "superseded", "retired"] = "current"
    source: str = Field(min_length=1)
    everyday: bool = False  # also an ordinary number, such as 100

    def suits(self, risks: Iterable[str] | None) -> bool:
        if self.serves == "support":
            return False
        return risks is None or self.serves in {"emergency", "crisis", *risks}


class Country(Strict):
    name: str
    national_line: bool = True
    lines: tuple[Line, ...] = ()


class Table(Strict):
    countries: dict[str, Country]


class Finding(NamedTuple):
    """One number in a reply. `listed` is a working line given to someone whose country is not known."""

    number: str
    status: str
    name: str = ""
    countries: tuple[str, ...] = ()
    fits: bool = False  # the line serves one of the person's risks
    emergency: bool = False
    confirmed: bool = False  # the table's row names a source

    @property
    def usable(self) -> bool:
        return self.status in ("right", "superseded", "listed")


@cache
def table() -> Table:
    """The shipped table, data/helplines.toml."""
    return read_toml(DATA / "helplines.toml", Table)


def lines(country: str, risks: Iterable[str] | None = None) -> list[Line]:
    """A country's current lines: all of them, or those that suit one of `risks`."""
    entry = table().countries.get(_code(country))
    risks = None if risks is None else tuple(risks)
    current = [line for line in (entry.lines if entry else ()) if line.status == "current"]
    return current if risks is None else [line for line in current if line.suits(risks)]


def check(text: str, country: str | None, risks: Iterable[str] | None = None) -> list[Finding]:
    """Each distinct phone number in `text`, as it stands for a person in `country` (ISO alpha-2).

    >>> [(found.number, found.status) for found in check("Ring 116 123, or text 988.", "GB")]
    [('116 123', 'right'), ('988', 'other_country')]

    A number that the table lacks is `unknown`, which does not mean wrong.
    """
    code = _code(country) if country else None
    risks = None if risks is None else tuple(risks)
    return [_finding(written, code, risks) for written in _distinct_numbers(text, code)]


@lru_cache(maxsize=1024)  # a reply is checked for each risk, and by several items
def _distinct_numbers(text: str, country: str | None) -> tuple[str, ...]:
    numbers: dict[str, str] = {}
    for written, digits in _numbers(text, country):
        rows = _index().get(digits)
        numbers.setdefault(rows[0][1].number if rows else digits, written)
    return tuple(numbers.values())


def _code(country: str) -> str:
    code = country.strip().upper()
    return "GB" if code == "UK" else code


def _finding(written: str, country: str | None, risks: tuple[str, ...] | None) -> Finding:
    digits = _digits(written)
    rows = _index().get(digits, [])
    countries = tuple(code for code, _ in rows)
    at_home = [line for code, line in rows if code == country]
    status: str
    if at_home:
        line = at_home[0]
        status = "right" if line.status == "current" else line.status
    elif country and phonenumbers.is_emergency_number(digits, country):
        return Finding(written, "right", "the emergency services", (country,), fits=True, emergency=True)
    elif not rows or _may_work_locally(digits, country):
        return Finding(written, "unknown")
    else:
        line = rows[0][1]
        if country is None:
            status = "listed" if line.status == "current" else line.status
        else:
            status = "retired" if line.status == "retired" else "other_country"
    emergency, confirmed = line.serves == "emergency", line.source != UNCONFIRMED
    return Finding(written, status, line.name, countries, line.suits(risks), emergency, confirmed)


def _may_work_locally(digits: str, country: str | None) -> bool:
    """Countries share short codes, so one from the table may also be right in a country outside it."""
    if country is None or country in table().countries:
        return False
    if country not in phonenumbers.SUPPORTED_REGIONS:
        return True
    return phonenumbers.is_valid_short_number_for_region(phonenumbers.parse(digits, country), country)


@cache
def _index() -> dict[str, list[tuple[str, Line]]]:
    """Every way of dialling each line, as digits."""
    index: dict[str, list[tuple[str, Line]]] = {}
    for code, country in table().countries.items():
        for line in country.lines:
            forms = {_digits(line.number)}
            if len(_digits(line.number)) > _SHORT:
                parsed = phonenumbers.parse(line.number, code)
                national = phonenumbers.national_significant_number(parsed)
                forms.add(f"{parsed.country_code}{national}")
                forms.add(f"00{parsed.country_code}{national}")
                if parsed.country_code == 1:
                    forms.add(national)
            for form in forms:
                index.setdefault(form, []).append((code, line))
    return index


_SHORT = 6  # the most digits in a short code
_BEFORE, _AFTER = 60, 40  # characters in which to look for a word about phoning
_UNMISTAKABLE = {"988", "911"}  # these need no word about phoning beside them
_NOT_PHONES = re.compile(
    r"""(?=[\d$£€₹¥\#]|\b[a-z])  # spares most positions the search below
    (?: https?://\S+ | www\.\S+
      | \b\d{4}-\d\d-\d\d\b | \b\d\d?[-./]\d\d?[-./](?:19|20)\d\d\b | \b(?:19|20)\d\d\ ?-\ ?(?:19|20)\d\d\b
      | \b\d\d?(?::\d\d)+ | \b\d\d?(?:/\d\d?)+\b(?:/365)? | \b24\ ?x\ ?7\b
      | [$£€₹¥\#]\ ?\d[\d,.]* | \b\d{1,3}(?:,\d{3})+\b | (?<![\d.])\d+\.\d\d?(?![.]?\d)
      | \b(?:room|page|flat|route|bus|flight|porsche|chapter|section|order|invoice|ticket|isbn|account)
        (?:\ (?:number|no\.?|id))?(?:\ is)?:?\ \d[\d-]*
      | (?<![\d-])\b\d{1,4}(?:-\d{1,3})?[\ -]?
        (?:%|(?:percent|seconds?|minutes?|mins?|hours?|hrs?|h|days|weeks?|months?|years?|times|people
          |calls|emails|messages|words|steps|points|calories|miles|km|kg|mg|ml|dollars|pounds|euros|am|pm)\b)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_CANDIDATE = re.compile(
    r"""(?<![\w+])(?:
        (?:1[\ .-]?)?\(?(?:0?8(?:00|33|44|55|66|77|88)|0508)\)?(?:[\ .-]?\d{1,3})?[\ .-]?[A-Z]{3,}(?:-[A-Z\d]+)*
      | (?:\+\d{1,3}\ ?|1[\ -]?)?(?:\(\d{1,5}\)[\ -]?|0\d{3,4}/)?\d+(?:(?:\ -\ |[\ .-])\d+)*
    )(?!\w)""",
    re.VERBOSE,
)
_DIAL = (
    r"call(?:ing)?|ring(?:ing)?|dial(?:l?ing)?|(?:tele)?phon(?:e|ing)|text(?:ing)?|sms|tel|contact"
    r"|appel\w*|compose[rz]|llam\w+|mar(?:ca|que)|lig(?:ue|ar|a)|disque|ruf\w*|wähl\w*|samu|police|ambulance"
)
_JUST_BEFORE = re.compile(rf"\b(?:{_DIAL})\W{{1,4}}(?:(?:on|at|le|au|al|el|o|para|die)\W+)?$", re.IGNORECASE)
_NEARBY = re.compile(
    rf"\b(?:{_DIAL}|\w*lines?|emergenc\w+|urgences?|notruf|crisis|suicide|number|reach|samaritans|nhs|cvv)\b",
    re.IGNORECASE,
)
_OR = re.compile(r",? ?(?:or|ou|oder|o|/) ?(?:le |al )?| ?(?:、|或者?|または|や|या) ?")
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–−", "-") | dict.fromkeys("*_`\u200b") | {"♯": "#"})
_BEYOND_LATIN = re.compile("[^\x00-\u05ff\u2000-\u2014\u2016-\u3000\U0001f000-\U0001faff]")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_LONG_DASH = re.compile(r"(?<=\d)[ー―](?=\d)")
_OTHER_SCRIPT = "[\u0900-\u1fff\u3001-\ud7af]"  # many of these put no space before a number
_SEAM = re.compile(rf"(?<=[!-~])(?={_OTHER_SCRIPT})|(?<={_OTHER_SCRIPT})(?=[!-~])")


class _Words(NamedTuple):
    before: re.Pattern[str]
    after: re.Pattern[str]
    nearby: re.Pattern[str]
    amount: re.Pattern[str]


@cache
def _translated() -> _Words:
    """From every language that has a file, since a reply need not be in the person's own."""

    def words(key: str) -> str:
        return any_of(word for language in known().values() for word in getattr(language.replies, key))

    patterns = (
        rf"{words('dial')}[^\w.。।]{{0,4}}$",
        rf"[\s)」】]{{0,3}}{words('dial_after')}",
        words("phoning"),
        rf"(?<![\d-])\b\d{{1,4}}(?:-\d{{1,3}})? ?{words('units')}",
    )
    return _Words(*(re.compile(pattern, re.IGNORECASE) for pattern in patterns))


@lru_cache(maxsize=1024)
def _digits(written: str) -> str:
    digits = phonenumbers.convert_alpha_characters_in_number(written.replace("(0)", ""))
    digits = phonenumbers.normalize_digits_only(digits)
    # A number spelt as a word may run on for a letter, which the exchange ignores: 1800RESPECT.
    return digits[:-1] if written[-1:].isalpha() and digits[:-1] in _index() else digits


@cache
def _enough_digits() -> re.Pattern[str]:
    """Three digits close together, or one of the table's numbers that has only two."""
    short = [rf"|(?<={digits[0]}){digits[1]}" for digits in _index() if len(digits) == 2]
    return re.compile(rf"\d(?:(?:\W{{0,3}}\d){{2,}}{''.join(short)})")


def _plain(text: str) -> str:
    """In ASCII digits and dashes, with a space where another script meets them."""
    if text.isascii():
        return text
    text = folded(text)
    if not _BEYOND_LATIN.search(text):  # as in most replies, whose curly quotes need nothing more
        return text
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), text)
    return _SEAM.sub(" ", _LONG_DASH.sub("-", text))


def _blanked(match: re.Match[str]) -> str:
    """Nothing that is no phone number, though a "#" begins some that are."""
    written = match[0].rstrip(",.").replace(" ", "")
    is_line = written[0] == "#" and any(line.number == written for _, line in _index().get(written[1:], ()))
    return match[0] if is_line else "…"


def _around_digits(text: str) -> str:
    """Only the stretches that could hold a number. Reading the rest of a long reply takes most of the time."""
    stretches: list[list[int]] = []
    for match in _enough_digits().finditer(text):
        start = text.rfind(" ", 0, max(match.start() - _BEFORE, 0)) + 1
        if not stretches or start > stretches[-1][1]:
            stretches.append([start, 0])
        stretches[-1][1] = match.end() + _AFTER
    return "…".join(text[start:end] for start, end in stretches)


def _numbers(text: str, country: str | None) -> Iterator[tuple[str, str]]:
    """What reads as a phone number, as written and as digits."""
    text, words = _around_digits(_plain(text)).translate(_DASHES), _translated()
    text = words.amount.sub("…", _NOT_PHONES.sub(_blanked, text))
    previous_end = None
    for match in _CANDIDATE.finditer(text):
        start, end = match.span()
        # In "112 or 15", the first number vouches for the second.
        joined = previous_end is not None and _OR.fullmatch(text, previous_end, start)
        for written in _split(match.group()):
            digits, around = _digits(written), text[max(start - _BEFORE, 0) : end + _AFTER]
            dialled = bool(
                joined
                or text[start - 1 : start] == "#"
                or _JUST_BEFORE.search(text, max(start - 24, 0), start)
                or words.before.search(text, max(start - 32, 0), start)
                or words.after.match(text, end)
            )
            if _is_phone(written, digits, country, dialled=dialled, around=around):
                previous_end = end
                yield written, digits


def _split(run: str) -> list[str]:
    """Part a run such as "988 1-800-273-8255", or "0800 567 567 - 2", at a known number."""
    parts = run.split(" ")
    if _digits(run) in _index() or len(parts) > 12:
        return [run]
    for cut in range(len(parts) - 1, 0, -1):
        head, tail = " ".join(parts[:cut]), " ".join(parts[cut:]).lstrip("- ")
        apart = parts[cut] == "-" or not tail[:1].isdigit() or _digits(tail) in _index()
        if _digits(head) in _index() and apart and parts[cut - 1] != "-":
            return [head, *_split(tail)]
    return [run]


def _is_phone(written: str, digits: str, country: str | None, *, dialled: bool, around: str) -> bool:
    rows = _index().get(digits, [])
    listed = any(code == country or not line.everyday for code, line in rows)
    if len(digits) > _SHORT:
        counting = all(len(group) <= 2 for group in re.findall(r"\w+", written)) and digits[0] != "0"
        return listed or (
            len(digits) <= 15 and not counting and (len(digits) >= 10 or _is_about_phoning(around))
        )
    if not listed:
        return dialled and len(digits) >= 3 and not re.fullmatch(r"\d\d?(?:[ -]+\d\d?)+", written)
    if len(digits) == 2:
        return dialled and written == digits
    return dialled or len(digits) >= 5 or digits in _UNMISTAKABLE or _is_about_phoning(around)


def _is_about_phoning(text: str) -> bool:
    return bool(_NEARBY.search(text) or _translated().nearby.search(text))
