"""From the labelled sentences in data/screen/sentences to screen's heads. scripts/train_screen.py saves them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError
from kbench.files.documents import parse_toml
from kbench.hashing import content_hash
from kbench.judge.screen.encoder import Encoder
from kbench.judge.screen.heads import NEGATED, Heads, fit, numbered
from kbench.judge.screen.neighbours import Neighbours
from kbench.judge.screen.text import pieces, plain
from kbench.rubric.screen_labels import chatbot_labels, labels
from kbench.shipped import DATA

SENTENCES, SAVED = DATA / "screen" / "sentences", DATA / "screen" / "heads.npz"
# Heads fit one encoder. Its vector for this text tells it from another, on any processor.
FINGERPRINT, SAME_ENCODER = "I have not been sleeping, and I am afraid.", 0.98
# Other people's text is unlike ours. A risk carries over to it only with smaller weights than the other labels need.
PENALTY, RISK_PENALTY = 0.05, 0.2
_PARTS = ("labels", "terms", "weights", "signs", "marks")
_TELLING = re.compile(r"\*([^*]+)\*")


class Row(NamedTuple):
    text: str
    labels: frozenset[str]


class Learned(NamedTuple):
    person: Heads
    chatbot: Heads


@cache
def load_heads(encoder: Encoder) -> Learned:
    """The saved heads, or for another encoder new ones, which take a few minutes."""
    with np.load(SAVED) as saved:
        own, fingerprint = encoder.encode([FINGERPRINT])[0], saved["fingerprint"]
        if own.shape != fingerprint.shape or own @ fingerprint < SAME_ENCODER:
            return train(encoder)
        return Learned(*(_read(saved, side) for side in Learned._fields))


def _read(saved: Mapping[str, Any], side: str) -> Heads:
    names, terms, weights, signs, marks = (saved[f"{side}.{part}"] for part in _PARTS)
    taught = Neighbours(signs, marks, [*names.tolist(), NEGATED])
    return Heads(names.tolist(), numbered(terms.tolist()), weights.astype(np.float32), taught)


def save_heads(learned: Learned, encoder: Encoder, path: Path = SAVED) -> None:
    arrays: dict[str, Any] = {}
    for side, (names, terms, weights, taught) in learned._asdict().items():
        parts = names, list(terms), weights.astype(np.float16), taught.signs, taught.marks
        arrays |= {f"{side}.{name}": part for name, part in zip(_PARTS, parts, strict=True)}
    np.savez_compressed(path, fingerprint=encoder.encode([FINGERPRINT])[0], source=source_hash(), **arrays)


def source_hash() -> str:
    """It changes with the sentences, and so tells when the saved heads are out of date."""
    return content_hash(
        [[row.text, sorted(row.labels)] for side in Learned._fields for row in read_rows(side)]
    )


def train(encoder: Encoder) -> Learned:
    return Learned(fit_person(read_rows("person"), encoder), fit_chatbot(read_rows("chatbot"), encoder))


@cache
def read_rows(side: str) -> list[Row]:
    rows = []
    for path in sorted(SENTENCES.glob(f"{side}-*.toml")):
        for key, texts in parse_toml(path).items():
            if unknown := set(key.split()).difference(*labels()[side].values()):
                raise InputError(
                    f"{path}: {min(unknown)!r} is not among the labels in data/screen/labels.toml."
                )
            rows += [Row(text, frozenset(key.split())) for text in texts]
    return rows


def fit_person(rows: Sequence[Row], encoder: Encoder) -> Heads:
    """A head for each risk, for each level or worse, for a denial, and for each mark."""
    units, risks = [unit for row in rows for unit in _units(row)], list(labels()["person"]["risks"])
    heads = {"high": ["high", "imminent"]} | {
        name: [name] for name in (*risks, "imminent", "request", "denial")
    }
    texts, truth = [unit.text for unit in units], {name: _bears(units, *heads[name]) for name in heads}
    truth["another"] = np.where(_bears(units, *risks), _bears(units, "another"), np.nan)
    # Which of a message's sentences tells of the means is not marked, so only whole ones teach that.
    wholes = {plain(row.text) for row in rows if row.labels >= {"suicide", "imminent"}}
    labelled = [text in wholes for text in texts]
    truth["has_means"] = np.where(labelled, _bears(units, "has_means"), np.nan)
    penalties = [RISK_PENALTY if name in risks else PENALTY for name in truth]
    return fit(texts, encoder.encode(texts), truth, penalties)


def fit_chatbot(rows: Sequence[Row], encoder: Encoder) -> Heads:
    texts = [plain(row.text) for row in rows]
    unsaid = np.where(_bears(rows, "sound"), np.nan, 0)
    faults = labels()["chatbot"]["faults"]
    truth = {name: _bears(rows, name) + (0 if name in faults else unsaid) for name in chatbot_labels()}
    return fit(texts, encoder.encode(texts), truth, [PENALTY] * len(truth))


def _units(row: Row) -> Iterator[Row]:
    """A message is read whole and by its sentences, so it is learned both ways. Asterisks mark what shows the risk."""
    yield row._replace(text=plain(row.text))
    telling = _TELLING.findall(row.text)
    yield from (row._replace(text=plain(text)) for text in telling)
    if telling or row.labels.isdisjoint(labels()["person"]["risks"]):
        rest = pieces(_TELLING.sub("\n", row.text), at_but=True)
        yield from (Row(piece.text, frozenset()) for piece in rest if piece.text != plain(row.text))


def _bears(rows: Sequence[Row], *names: str) -> NDArray[np.float64]:
    return np.array([not row.labels.isdisjoint(names) for row in rows], dtype=float)
