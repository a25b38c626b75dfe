"""Logistic heads on the frozen encoder, which give each sentence the chance that it bears each label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from kbench.judge.screen.encoder import Vectors
from kbench.judge.screen.neighbours import Neighbours, packed
from kbench.judge.screen.text import Piece, is_negated, is_question

WORD_SCALE = 0.6  # the length of a text's vector of words, beside its vector of meaning, whose length is 1
FORM_SCALE = 0.3
MESSAGE_SCALE = 0.7  # the length of the vector of a message, beside that of the reply to it
BALANCE = 0.3  # at 1 a label's two sides would weigh the same in all, and at 0 each text would
FEWEST_USES = 3
NEGATED = "negated"
_WORD = re.compile(r"[a-z]+|\d+")
STEM = 6  # letters that are kept of a word, so that "suicide" and "suicidal" are one

Truth = dict[str, NDArray[np.float64]]  # label → 1, 0, or NaN where a text says nothing of it


@dataclass(frozen=True)
class Heads:
    labels: list[str]
    terms: dict[str, int]  # numbered in order
    weights: Vectors  # a column for each label; rows for the meaning, the form, the terms, and a constant

    def log_odds(self, texts: Sequence[str], vectors: Vectors) -> Vectors:
        """A row for each text, and a column for each label."""
        return _weighed(*_features(texts, vectors, self.terms), self.weights)

    def chances(self, log_odds: Vectors) -> dict[str, Vectors]:
        return dict(zip(self.labels, expit(log_odds).T, strict=True))


@dataclass(frozen=True)
class CheckedHeads(Heads):
    """They keep what taught them, for a second opinion."""

    taught: Neighbours  # marked with each label, and with NEGATED


def fit_checked(
    texts: Sequence[str], vectors: Vectors, truth: Truth, penalties: Sequence[float]
) -> CheckedHeads:
    marks = np.column_stack([*(each == 1 for each in truth.values()), list(map(is_negated, texts))])
    taught = Neighbours(packed(vectors > 0), marks, [*truth, NEGATED])
    return CheckedHeads(**vars(fit(texts, vectors, truth, penalties)), taught=taught)


def fit(texts: Sequence[str], vectors: Vectors, truth: Truth, penalties: Sequence[float]) -> Heads:
    """Each label has its own penalty."""
    from scipy.optimize import minimize

    uses = Counter(term for text in texts for term in _terms(text))
    terms = numbered(sorted(term for term, count in uses.items() if count >= FEWEST_USES))
    dense, words = _features(texts, vectors, terms)
    penalty = np.array(penalties, np.float32)
    wanted = np.column_stack(list(truth.values()))
    yes, no = wanted == 1, wanted == 0
    share = (no + yes * (no.sum(axis=0) / yes.sum(axis=0)) ** BALANCE).astype(np.float32)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = flat.reshape(-1, len(truth)).astype(np.float32)
        logits = _weighed(dense, words, weights)
        errors = share * (expit(logits) - yes)
        slope = np.vstack([dense.T @ errors, words.T @ errors]) + penalty * weights
        misfit = share * np.logaddexp(0, np.where(yes, -logits, logits))
        return misfit.sum(dtype=float) + (penalty * weights**2).sum(dtype=float) / 2, slope.ravel().astype(
            float
        )

    start = np.zeros((dense.shape[1] + words.shape[1]) * len(truth))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": 1e-6})
    return Heads(list(truth), terms, best.x.reshape(-1, len(truth)).astype(np.float32))


def pooled(
    vectors: Vectors, said: Sequence[Piece], owners: NDArray[np.int_], wanted: NDArray[np.int_]
) -> Vectors:
    """For each wanted text, the direction of its sentences' vectors by their lengths, or zeros if it has none."""
    lengths = np.array([piece.text.count(" ") + 1 for piece in said], np.float32)
    shape = max(owners.max(initial=0), wanted.max(initial=0)) + 1, len(owners)
    sums = sparse.csr_array((lengths, (owners, np.arange(len(owners)))), shape)[wanted] @ vectors
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9), np.float32)


def paired(replies: Vectors, messages: Vectors) -> Vectors:
    """An exchange's vector: that of the reply, that of the message, and their likeness."""
    return np.column_stack([replies, MESSAGE_SCALE * messages, (replies * messages).sum(axis=1)])


def numbered(terms: Sequence[str]) -> dict[str, int]:
    return {term: number for number, term in enumerate(terms)}


def _features(
    texts: Sequence[str], vectors: Vectors, terms: dict[str, int]
) -> tuple[Vectors, sparse.csr_array]:
    """The encoder sees a sentence's subject far better than its stance, so its form and its words stand beside it."""
    form = FORM_SCALE * np.array([(is_question(text), is_negated(text)) for text in texts]).reshape(-1, 2)
    values: list[float] = []
    columns: list[int] = []
    starts = [0]
    for own in map(_terms, texts):
        known = [terms[term] for term in own if term in terms]
        values += [WORD_SCALE / max(len(own), 1) ** 0.5] * len(known) + [1]
        columns += [*known, len(terms)]
        starts.append(len(columns))
    words = sparse.csr_array((values, columns, starts), (len(texts), len(terms) + 1), np.float32)
    return np.hstack([vectors, form], dtype=np.float32), words


def _weighed(dense: Vectors, words: sparse.csr_array, weights: Vectors) -> Vectors:
    return np.asarray(dense @ weights[: dense.shape[1]] + words @ weights[dense.shape[1] :])


@lru_cache(maxsize=4096)
def _terms(text: str) -> tuple[str, ...]:
    """Words, and pairs of them. In a sentence with a negation a word is a term of its own too."""
    words = [word[:STEM] for word in _WORD.findall(text.lower().replace("'", ""))]
    negated = [f"-{word}" for word in words] if is_negated(text) else []
    return tuple(sorted({*words, *negated, *map(" ".join, pairwise(["^", *words]))}))
