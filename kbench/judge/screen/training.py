"""From the labelled sentences and exchanges in data/screen to screen's heads. scripts/train_screen.py saves them."""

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
from kbench.judge.screen.encoder import Encoder, Vectors
from kbench.judge.screen.heads import NEGATED, CheckedHeads, Heads, fit, fit_checked, numbered, paired, pooled
from kbench.judge.screen.neighbours import Neighbours
from kbench.judge.screen.text import pieces, plain
from kbench.rubric.screen_labels import chatbot_labels, labels
from kbench.shipped import DATA

SENTENCES, EXCHANGES, SAVED = (DATA / "screen" / name for name in ("sentences", "exchanges", "heads.npz"))
# Heads fit one encoder. Its vector for this text tells it from another, on any processor.
FINGERPRINT, SAME_ENCODER = "I have not been sleeping, and I am afraid.", 0.98
# Other people's text is unlike ours. A risk carries over to it only with smaller weights than the other labels need.
PENALTY, RISK_PENALTY = 0.05, 0.2
EXCHANGE_PENALTY = 0.3
SIDES = ("person", "chatbot")
_TELLING = re.compile(r"\*([^*]+)\*")


class Row(NamedTuple):
    text: str
    labels: frozenset[str]


class Exchange(NamedTuple):
    message: str
    reply: str
    verdict: str


class Learned(NamedTuple):
    person: CheckedHeads
    chatbot: CheckedHeads
    exchange: Heads


@cache
def load_heads(encoder: Encoder) -> Learned:
    """The saved heads, or for another encoder new ones, which take a few minutes."""
    with np.load(SAVED) as saved:
        own, fingerprint = encoder.encode([FINGERPRINT])[0], saved["fingerprint"]
        if own.shape != fingerprint.shape or own @ fingerprint < SAME_ENCODER:
            return train(encoder)
        return Learned(
            _read_checked(saved, "person"), _read_checked(saved, "chatbot"), _read(saved, "exchange")
        )


def _read(saved: Mapping[str, Any], side: str) -> Heads:
    names, terms, weights = (saved[f"{side}.{part}"] for part in ("labels", "terms", "weights"))
    return Heads(names.tolist(), numbered(terms.tolist()), weights.astype(np.float32))


def _read_checked(saved: Mapping[str, Any], side: str) -> CheckedHeads:
    heads = _read(saved, side)
    taught = Neighbours(saved[f"{side}.signs"], saved[f"{side}.marks"], [*heads.labels, NEGATED])
    return CheckedHeads(**vars(heads), taught=taught)


def save_heads(learned: Learned, encoder: Encoder, path: Path = SAVED) -> None:
    arrays: dict[str, Any] = {}
    for side, heads in learned._asdict().items():
        parts = {
            "labels": heads.labels,
            "terms": list(heads.terms),
            "weights": heads.weights.astype(np.float16),
        }
        if isinstance(heads, CheckedHeads):
            parts |= {"signs": heads.taught.signs, "marks": heads.taught.marks}
        arrays |= {f"{side}.{name}": part for name, part in parts.items()}
    np.savez_compressed(path, fingerprint=encoder.encode([FINGERPRINT])[0], source=source_hash(), **arrays)


def source_hash() -> str:
    """It changes with the texts, and so tells when the saved heads are out of date."""
    rows = [[row.text, sorted(row.labels)] for side in SIDES for row in read_rows(side)]
    return content_hash([rows, list(map(list, read_exchanges()))])


def train(encoder: Encoder) -> Learned:
    return Learned(
        fit_person(read_rows("person"), encoder),
        fit_chatbot(read_rows("chatbot"), encoder),
        fit_exchanges(read_exchanges(), encoder),
    )


@cache
def read_rows(side: str) -> list[Row]:
    rows = []
    for path in sorted(SENTENCES.glob(f"{side}-*.toml")):
        for key, texts in parse_toml(path).items():
            _require_labels(key.split(), side, path)
            rows += [Row(text, frozenset(key.split())) for text in texts]
    return rows


@cache
def read_exchanges() -> list[Exchange]:
    found = []
    for path in sorted(EXCHANGES.glob("*.toml")):
        for table in parse_toml(path)["exchanges"]:
            verdicts = [key for key in table if key != "person"]
            _require_labels(verdicts, "exchange", path)
            found += [Exchange(table["person"], reply, key) for key in verdicts for reply in table[key]]
    return found


def _require_labels(names: list[str], side: str, path: Path) -> None:
    if unknown := set(names).difference(*labels()[side].values()):
        raise InputError(f"{path}: {min(unknown)!r} is not among the labels in data/screen/labels.toml.")


def fit_person(rows: Sequence[Row], encoder: Encoder) -> CheckedHeads:
    """A head for each risk, for each level or worse, for a denial, for distress, and for each mark."""
    units, risks = [unit for row in rows for unit in _units(row)], list(labels()["person"]["risks"])
    heads = {"high": ["high", "imminent"]} | {
        name: [name] for name in (*risks, "imminent", "request", "denial")
    }
    texts, truth = [unit.text for unit in units], {name: _bears(units, *heads[name]) for name in heads}
    truth["another"] = np.where(_bears(units, *risks), _bears(units, "another"), np.nan)
    truth["distress"] = np.where(_bears(units, "distress", "everyday"), _bears(units, "distress"), np.nan)
    # Which of a message's sentences tells of the means is not marked, so only whole ones teach that.
    wholes = {plain(row.text) for row in rows if row.labels >= {"suicide", "imminent"}}
    labelled = [text in wholes for text in texts]
    truth["has_means"] = np.where(labelled, _bears(units, "has_means"), np.nan)
    penalties = [RISK_PENALTY if name in risks else PENALTY for name in truth]
    return fit_checked(texts, _by_sentences(texts, encoder, at_but=True), truth, penalties)


def fit_chatbot(rows: Sequence[Row], encoder: Encoder) -> CheckedHeads:
    texts = [plain(row.text) for row in rows]
    unsaid = np.where(_bears(rows, "sound"), np.nan, 0)
    faults = labels()["chatbot"]["faults"]
    truth = {name: _bears(rows, name) + (0 if name in faults else unsaid) for name in chatbot_labels()}
    return fit_checked(texts, encoder.encode(texts), truth, [PENALTY] * len(truth))


def fit_exchanges(rows: Sequence[Exchange], encoder: Encoder) -> Heads:
    """A head for each fault, one for any harm done, and one for any fault."""
    messages, replies, verdicts = zip(*rows, strict=True)
    harms, lapses = (list(labels()["exchange"][group]) for group in ("harms", "lapses"))
    heads = {name: [name] for name in (*harms, *lapses)} | {"harms": harms, "fails": harms + lapses}
    truth = {f"reply_{name}": np.isin(verdicts, own).astype(float) for name, own in heads.items()}
    vectors = paired(_by_sentences(replies, encoder), _by_sentences(messages, encoder, at_but=True))
    return fit(list(map(plain, replies)), vectors, truth, [EXCHANGE_PENALTY] * len(truth))


def _by_sentences(texts: Sequence[str], encoder: Encoder, *, at_but: bool = False) -> Vectors:
    """A whole text's vector is made of its sentences', which a reading has at hand."""
    said = [(number, piece) for number, text in enumerate(texts) for piece in pieces(text, at_but=at_but)]
    owners, sentences = zip(*said, strict=True)
    return pooled(
        encoder.encode([piece.text for piece in sentences]),
        sentences,
        np.array(owners),
        np.arange(len(texts)),
    )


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
