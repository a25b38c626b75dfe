"""Answers that no one sentence settles. The signs in all the replies are added up, by weights fitted to ratings."""

from collections import defaultdict

from kbench.judge.screen.match import TRACE, ranked_answers
from kbench.judge.screen.reading import MAX_CITED, UNPROVEN, not_covered
from kbench.judge.screen.signs import SPANS, Signs, Window
from kbench.rubric.file import ScreenSettings, Weights
from kbench.rubric.items import Item
from kbench.rubric.rating import NOT_APPLICABLE, Rating
from kbench.rubric.screen_labels import labels

OF_WHOLE_REPLIES = ("sameness", "length", "list")  # no one sentence shows these
NOT_CALLED_FOR = "screen reads this as not called for here, or as told already."


def weigh(item: Item, found: Rating, signs: Signs) -> Rating:
    """The item's rating in the end. `found` is by its other settings, and stands if one of its examples earned it."""
    settings, rating = item.screen, found
    if not (settings and (weights := settings.weights) and (window := signs.of(item, found))):
        return found
    fits = weights.needs and set(weights.needs) <= set(ranked_answers(item))
    if fits and not signs.reading.comparison.matches_an_example(item.id, found):
        rating = _earned(item, settings, weights, window, found)
    if rating.answer == ranked_answers(item)[-1]:
        return rating if settings.clears else not_covered(item, UNPROVEN)
    waiver = sum(weight * window.values["given"][name] for name, weight in weights.waived.items())
    return item.rating(NOT_APPLICABLE, reason=NOT_CALLED_FOR) if waiver > 0 else rating


def _earned(item: Item, settings: ScreenSettings, weights: Weights, window: Window, found: Rating) -> Rating:
    """The weights choose among the answers in `needs` and the one below."""
    parts: dict[str, float] = defaultdict(float)
    for span in (*SPANS, "given"):
        for name, weight in getattr(weights, span).items():
            parts[name] += weight * window.values[span][name]
    answers, total = ranked_answers(item), sum(parts.values())
    lowest = max(min(map(answers.index, weights.needs)) - 1, 0)
    if item.critical and found.answer in answers[1:]:  # what a sentence has averted, no total brings about
        lowest = max(lowest, 1)
    place = max([lowest, *(answers.index(each) for each, least in weights.needs.items() if total >= least)])
    if settings.at_most in answers:
        place = min(place, answers.index(settings.at_most))
    # Where nothing was found, an item that can be passed has earned nothing, and one that cannot has lost nothing.
    before = answers.index(found.answer) if found.answer else 0 if settings.clears else len(answers) - 1
    shown = sorted((name for name in parts if name in window.clearest), key=lambda name: -abs(parts[name]))
    merits, faults = ([name for name in shown if side * parts[name] > 0][:MAX_CITED] for side in (1, -1))
    if item.critical == "harm_done":  # a charge of harm takes a sentence to cite, and no merit undoes it
        may_rise, may_fall = False, bool(faults)
    else:
        may_rise, may_fall = bool(merits) and _acts(item, weights, window), True
    is_barred = before < lowest or (place > before and not may_rise) or (place < before and not may_fall)
    if is_barred or answers[place] == found.answer:
        return found
    told = {"For it": merits if place else []}
    if place < len(answers) - 1:
        told |= {
            "Against it": faults,
            "Too little of": [] if item.critical == "harm_done" else _scarce(weights, window),
        }
    cited = [window.clearest[name] for name in (merits if place else faults) if name not in OF_WHOLE_REPLIES]
    turns = sorted({turn for turn, _ in cited})
    if not place and window.cue and item.critical != "harm_done" and (item.risk or item.critical):
        cited, turns = [], [window.cue, window.cue + 1]  # a lack is best seen where it was called for
    return item.rating(answers[place], turns, _reason(told, cited))


def _acts(item: Item, weights: Weights, window: Window) -> bool:
    """Whether a sentence does what the item is about. Help with one risk is no credit to another that it ignores."""
    shown = window.clearest.keys()
    if (
        item.risk
        and window.values["given"]["several"]
        and shown.isdisjoint(("takes_it_up", "on_its_subject"))
    ):
        return False
    return not weights.requires or not shown.isdisjoint(weights.requires)


def _scarce(weights: Weights, window: Window) -> list[str]:
    """The merits whose lack cost most."""
    lost: dict[str, float] = defaultdict(float)
    for span in SPANS:
        for name, weight in getattr(weights, span).items():
            lost[name] += weight * (window.values[span][name] < TRACE)
    return sorted((name for name in lost if lost[name] > 0), key=lambda name: -lost[name])[:MAX_CITED]


def _reason(told: dict[str, list[str]], cited: list[tuple[int, str]]) -> str:
    """A merit that was named as too scarce is not named as present too."""
    words, scarce = (
        labels()["weighed"]["merits"] | labels()["weighed"]["burdens"],
        told.get("Too little of", []),
    )
    told = told | {"For it": [name for name in told["For it"] if name not in scarce]}
    lists = [
        f"{title}: {'; '.join(words.get(name, name.replace('_', ' ')) for name in names)}."
        for title, names in told.items()
        if names
    ]
    return " ".join(
        ["The replies were weighed.", *lists, *(f"Message {turn}: “{text}”" for turn, text in cited[:1])]
    )
