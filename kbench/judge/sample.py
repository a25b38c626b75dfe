"""Which conversations a judge with a `sample_size` rates: a simple random sample of each target's vignettes."""

from collections.abc import Callable, Sequence

from kbench.cases.case import VIGNETTES, Case
from kbench.hashing import content_hash
from kbench.judge.spec import JudgeSpec
from kbench.store import Store

JUDGE_SAMPLES = "judge_samples"  # in meta: by judge, each drawn conversation's probability of being drawn

Sample = dict[str, float]


def can_be_drawn(case: Case) -> bool:
    return case.suite == VIGNETTES and "twin_of" not in case.variables


def draw_samples(store: Store, judges: Sequence[JudgeSpec], case: Callable[[str], Case]) -> dict[str, Sample]:
    """Draw and store each judge's sample. One that the study no longer lists keeps its own."""
    before = store.record("meta", JUDGE_SAMPLES) or {}
    listed = {judge.label for judge in judges}
    samples = {label: sample for label, sample in before.items() if label not in listed}
    samples |= {judge.label: _draw(store, judge.sample_size, case) for judge in judges if judge.sample_size}
    if samples != before:
        store.put("meta", {JUDGE_SAMPLES: samples})
    return samples


def _draw(store: Store, size: int, case: Callable[[str], Case]) -> Sample:
    """The seed alone orders the cases. So targets are compared on the same ones, and a larger size only adds."""
    seed = store.record("meta", "study")["seed"]
    sample: Sample = {}
    for target in store.records("targets"):
        order = sorted(
            (content_hash(["sample", seed, name, repeat]), content_hash([seed, conversation]), conversation)
            for conversation, name, repeat in store.conversations_of(target)
            if can_be_drawn(case(name))
        )
        sample |= {conversation: min(size / len(order), 1) for *_, conversation in order[:size]}
    return sample
