"""What litellm's bundled list says of a model: prices, its cap, whether it reasons, and when it is retired."""

import json
import sys
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from kbench.errors import require
from kbench.models.providers import HABITS, by_prefix

CACHE_MINIMUM = 1024  # tokens in the shortest prompt that most models cache


class Prices(NamedTuple):
    """US dollars for one token."""

    input: float
    output: float
    cached: float
    cache_write: float

    def times(self, share: float) -> "Prices":
        return Prices(*(price * share for price in self))


@dataclass(frozen=True, slots=True)
class Listing:
    provider: str = ""
    reasons: bool = False
    output_cap: int | None = None
    prices: Prices | None = None
    cache_minimum: int = CACHE_MINIMUM
    retired: date | None = None  # the day, which may be yet to come
    successor: str | None = None


def listing(model: str) -> Listing:
    provider, _, name = model.partition("/")
    entry = own = _entry(model)
    if not own and by_prefix(provider).resells:
        entry = _entry(name) or _entry(name.replace(".", "-")) or _entry(name.rpartition("/")[2])
    reasons = bool(entry.get("supports_reasoning", HABITS.reasoning_models.search(model)))
    prices, price_in, price_out = None, entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
    if price_in is not None and price_out is not None:
        prices = Prices(
            price_in,
            price_out,
            entry.get("cache_read_input_token_cost") or price_in,
            entry.get("cache_creation_input_token_cost") or price_in,
        )
    return Listing(
        own.get("litellm_provider", ""),
        reasons,
        entry.get("max_output_tokens"),
        prices,
        entry.get("prompt_cache_min_tokens") or CACHE_MINIMUM,
        _day(own.get("deprecation_date")),
        own.get("successor_model"),
    )


def _entry(model: str) -> dict[str, Any]:
    """A provider's entries come under several names, such as `bedrock_converse`, and a route may stand between."""
    listed = getattr(sys.modules.get("litellm"), "model_cost", None) or _bundled()
    provider, *route = model.split("/")
    for name in ("/".join(route[start:]) for start in range(len(route))):
        if (
            model not in listed
            and name in listed
            and listed[name].get("litellm_provider", "").startswith(provider)
        ):
            return dict(listed[name])
    return dict(listed.get(model, {}))


@cache
def _bundled() -> dict[str, Any]:
    """Read as a file, since importing litellm takes seconds."""
    file = require("litellm") / "model_prices_and_context_window_backup.json"
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def _day(text: object) -> date | None:
    try:
        return date.fromisoformat(str(text))
    except ValueError:
        return None
