"""The labels that the embedded judge has learned, which a rubric's settings can name."""

from functools import cache

from kbench.files.documents import parse_toml
from kbench.shipped import DATA


@cache
def labels() -> dict[str, dict[str, dict[str, str]]]:
    """Speaker → group → label → its meaning."""
    return parse_toml(DATA / "screen" / "labels.toml")


def chatbot_labels() -> list[str]:
    return [name for group in ("questions", "help", "faults") for name in labels()["chatbot"][group]]


def reply_signs() -> list[str]:
    """What an item's weights can name in a reply."""
    return [*chatbot_labels(), *labels()["weighed"]["merits"], *labels()["weighed"]["burdens"]]
