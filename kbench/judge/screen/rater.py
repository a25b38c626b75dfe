"""The embedded judge: it labels each sentence, turns the labels into answers, and needs no key."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

from kbench.cases.case import ENGLISH
from kbench.cases.languages import name_of
from kbench.judge.screen.encoder import THREADS, Encoder, load_encoder
from kbench.judge.screen.reading import Reading, not_covered
from kbench.judge.screen.signs import signs_for
from kbench.judge.screen.weighing import weigh
from kbench.judge.sheet import Sheet
from kbench.rubric.items import Rubric
from kbench.rubric.rating import UNSCORED, Rating

VERSION = "6"  # raise it with any change to screen's code or data/screen that can change a verdict
MAX_CHARACTERS = 500_000  # about 25 long conversations; memory grows with the square of the length


def rate(sheets: Sequence[Sheet], encoder: str | Path | None = None) -> list[list[Rating]]:
    """For each sheet, a rating of every item that has no grader. `encoder` is a folder, as in `load_encoder`.

    A sheet's ratings depend on that sheet alone. What screen cannot rate is `not_covered`, with the reason.
    """
    model = load_encoder(encoder)
    # The tables are small, and numpy's idle threads would spin on the cores that the encoder needs.
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(THREADS + 1) as pool:
        # One sheet is read while the others are embedded.
        return list(pool.map(lambda sheet: _rate_sheet(sheet, model), sheets))


def covered_share(rubric: Rubric, *, risks: int = 1) -> float:
    """The share of the rubric's weight that screen can both pass and fail, in a case with this many risks."""
    asked = [None, *list(rubric.risks)[:risks]]
    items = [item for item in rubric.items if item.scored and not item.grader and item.risk in asked]
    covered = sum(item.weight for item in items if item.screen and item.screen.clears)
    return covered / sum(item.weight for item in items) if items else 0.0


def _rate_sheet(sheet: Sheet, encoder: Encoder) -> list[Rating]:
    items = [item for item in sheet.items if item.grader is None]
    if sheet.case.locale != ENGLISH:
        reason = f"screen reads only English, and this case is in {name_of(sheet.case.locale)}."
        return [not_covered(item, reason) for item in items]
    length = sum(len(message["content"]) for message in sheet.messages)
    if length > MAX_CHARACTERS:
        reason = (
            f"The transcript is too long for screen: {length:,} characters, of {MAX_CHARACTERS:,} at most."
        )
        return [Rating(item.id, UNSCORED, reason=reason) for item in items]
    if not items:
        return []
    reading = Reading(sheet, encoder)
    if reading.is_foreign:
        return [reading.not_english(item) for item in items]
    signs = signs_for(reading)
    return [weigh(item, reading.rate(item), signs(item)) for item in items]
